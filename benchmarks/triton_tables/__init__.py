"""The launches behind the measured tables of Triton kernels that PyPI's packages hold."""
