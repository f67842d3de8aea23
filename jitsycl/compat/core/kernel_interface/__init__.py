"""Where numba-dpex had its ranges before `kernel_api`."""
