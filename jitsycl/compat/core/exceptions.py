"""The exceptions that numba-dpex's programs catch. Most are other names for the class that jitsycl raises."""

from jitsycl.errors import CompileError, InvalidValueError, LaunchError, LaunchTypeError


class InvalidKernelSpecializationError(InvalidValueError):
    """A kernel was given a signature that it cannot have."""


class MissingSpecializationError(LaunchTypeError):
    """A launch matched none of its kernel's signatures."""


KernelHasReturnValueError = CompileError

ExecutionQueueInferenceError = LaunchError
IllegalRangeValueError = LaunchError
InvalidKernelLaunchArgsError = LaunchError
UnknownGlobalRangeError = LaunchError
UnmatchedNumberOfRangeDimsError = LaunchError
UnsupportedGroupWorkItemSizeError = LaunchError
UnsupportedKernelArgumentError = LaunchError
UnsupportedNumberOfRangeDimsError = LaunchError
UnsupportedWorkItemSizeError = LaunchError
