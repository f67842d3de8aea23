"""What SYCL defines of a device without asking its driver."""

from collections.abc import Mapping

from jitsycl.errors import InvalidValueError


def _prefixed(prefix: str, names: str) -> list[str]:
    return [prefix + name for name in names.split()]


#: A back end that does not know one of these lacks it. Any other unknown name is a mistake.
ASPECTS = frozenset(
    _prefixed(
        "",
        "host cpu gpu accelerator custom emulated host_debuggable fp16 fp64 atomic64 int64_base_atomics "
        "int64_extended_atomics image online_compiler online_linker queue_profiling",
    )
    + [
        f"usm_{kind}_allocations"
        for kind in "device host shared system atomic_host atomic_shared restricted_shared".split()
    ]
    + _prefixed(
        "ext_intel_",
        "mem_channel device_id pci_address gpu_eu_count gpu_eu_simd_width gpu_slices gpu_subslices_per_slice "
        "gpu_eu_count_per_subslice gpu_hw_threads_per_eu free_memory memory_clock_rate memory_bus_width "
        "device_info_uuid max_mem_bandwidth current_clock_throttle_reasons "
        "fan_speed power_limits legacy_image "
        "esimd matrix fpga_task_sequence spill_memory_size",
    )
    + _prefixed(
        "ext_oneapi_",
        "cuda_cluster_group cuda_async_barrier srgb native_assert external_memory_import "
        "external_semaphore_import "
        "mipmap mipmap_anisotropy mipmap_level_reference cubemap cubemap_seamless_filtering image_array "
        "unique_addressing_per_dim ballot_group fixed_size_group opportunistic_group "
        "tangle_group is_composite "
        "is_component graph limited_graph private_alloca queue_profiling_tag virtual_mem atomic16 "
        "virtual_functions async_memory_alloc bindless_images",
    )
    + _prefixed("ext_oneapi_bindless_images_", "shared_usm 1d_usm 2d_usm gather sample_1d_usm sample_2d_usm")
    + _prefixed("ext_oneapi_bindless_sampled_image_fetch_", "1d_usm 1d 2d_usm 2d 3d")
)

EXECUTION_SCOPES = ("work_item", "sub_group", "work_group", "root_group")
GUARANTEES = ("concurrent", "parallel", "weakly_parallel")  # strongest first


def progress_guarantee(promises: Mapping[str, str], threads: str, within: str) -> str:
    """The weakest promise of the scopes from the root group down to the one that holds `threads`."""
    if (
        threads not in EXECUTION_SCOPES
        or within not in EXECUTION_SCOPES[EXECUTION_SCOPES.index(threads) + 1 :]
    ):
        raise InvalidValueError(
            f"expected a scope and a wider one, of {EXECUTION_SCOPES}, got {threads!r} and {within!r}"
        )
    enclosing = EXECUTION_SCOPES[EXECUTION_SCOPES.index(threads) + 1 :]
    return max((promises.get(scope, GUARANTEES[-1]) for scope in enclosing), key=GUARANTEES.index)
