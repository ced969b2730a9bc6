//! Keeping a static binary from loading the name service modules of another C library.
#![expect(unsafe_code, reason = "glibc's call has no safe wrapper")]

/// Has hosts and users looked up only in the ways that are built into glibc. A module that
/// nsswitch.conf names would bring the host's own glibc into this process, which can crash it.
/// Call it before there are threads.
pub fn shun_name_service_modules() {
    #[cfg(target_env = "gnu")]
    if cfg!(target_feature = "crt-static") {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // Users are looked up for the home folder, when HOME is not set.
        for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
            // SAFETY: the call only reads the two terminated strings.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}
