# The public names. `__init__.py` imports each from here on first use.

from .collection import calibration_kernels as calibration_kernels
from .collection import register_generator as register_generator
from .counting import SymbolicCounts as SymbolicCounts
from .counting import count_kernel as count_kernel
from .features import feature_unit as feature_unit
from .features import parse_feature as parse_feature
from .fitted import FittedModel as FittedModel
from .fitted import FittedParameter as FittedParameter
from .fitted import Prediction as Prediction
from .fitted import load_fitted as load_fitted
from .generators import Generator as Generator
from .kernel_choice import choose_kernels as choose_kernels
from .model import Model as Model
from .on_card import estimate_on_card as estimate_on_card
from .ready_made import linear_model as linear_model
from .ready_made import overlap_model as overlap_model
from .ready_made import ready_model as ready_model
from .records import KernelCase as KernelCase
from .records import TimedCase as TimedCase
from .removal import remove_work as remove_work
from .tables import fit_table as fit_table
from .tables import table_features as table_features
from .times import measure_cases as measure_cases
from .times import run_case as run_case
from .user_files import load_case as load_case
