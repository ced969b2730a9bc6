//! Reading another process's memory while it runs. It is never stopped.

use std::io;

/// The kernel takes this many ranges in one call.
const MOST_RANGES: usize = 1024;

/// Fills `out` with equal pieces from each of `addresses` in the process of `thread`, up to the
/// first that is not mapped. Returns how many it filled.
///
/// Reading a page that the process never touched maps the shared page of zeros there. That costs
/// it no memory, and lets the kernel's copies of its stack go past that page.
pub fn read_memory(thread: i32, addresses: &[u64], out: &mut [u8]) -> io::Result<usize> {
    let Some(size @ 1..) = out.len().checked_div(addresses.len()) else { return Ok(0) };
    let mut filled = 0;
    for (addresses, out) in addresses.chunks(MOST_RANGES).zip(out.chunks_mut(MOST_RANGES * size)) {
        let range = |&address: &u64| libc::iovec { iov_base: address as *mut _, iov_len: size };
        let remote: Vec<_> = addresses.iter().map(range).collect();
        let local = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
        #[expect(unsafe_code, reason = "a system call without a safe wrapper")]
        // SAFETY: the kernel writes only within `local`, which is borrowed mutably. The remote
        // addresses are the other process's, and are never used here.
        let read = unsafe {
            libc::process_vm_readv(thread, &local, 1, remote.as_ptr(), remote.len() as _, 0)
        };
        match usize::try_from(read).map_err(|_| io::Error::last_os_error()) {
            Ok(bytes) if bytes / size == addresses.len() => filled += addresses.len(),
            Ok(bytes) => return Ok(filled + bytes / size),
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
