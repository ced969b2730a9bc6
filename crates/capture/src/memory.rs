//! Reading the memory of another process.

use std::io;

/// Reads one byte at each of `addresses` in the process of `thread`, up to the first that is not
/// mapped. Returns how many it read.
///
/// Reading a page that the process never touched maps the shared page of zeros there. That costs
/// it no memory, and lets the kernel's copies of its stack go past that page.
pub fn touch_pages(thread: i32, addresses: &[u64]) -> io::Result<usize> {
    let range = |&address: &u64| libc::iovec { iov_base: address as *mut _, iov_len: 1 };
    let remote: Vec<_> = addresses.iter().map(range).collect();
    read(thread, &remote, &mut vec![0; addresses.len()])
}

/// The bytes from `address` on in the process of `thread`, up to `length` or to the first page that
/// is not mapped.
pub(crate) fn read_memory(thread: i32, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let count = read_into(thread, address, &mut bytes);
    bytes.truncate(count);
    bytes
}

/// The same into `bytes`. Returns how many it read.
pub(crate) fn read_into(thread: i32, address: u64, bytes: &mut [u8]) -> usize {
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    if bytes.is_empty() { 0 } else { read(thread, &[remote], bytes).unwrap_or(0) }
}

/// Reads `ranges` in the process of `thread`, as [`tison_format::Memory::gather`] does.
pub fn gather(thread: i32, ranges: &[(u64, usize)], bytes: &mut [u8]) -> usize {
    let mut count = 0;
    for ranges in ranges.chunks(libc::UIO_MAXIOV as usize) {
        let range = |it: &(u64, usize)| libc::iovec { iov_base: it.0 as *mut _, iov_len: it.1 };
        let remote: Vec<_> = ranges.iter().map(range).collect();
        let got = read(thread, &remote, &mut bytes[count..]).unwrap_or(0);
        count += got;
        if got < ranges.iter().map(|range| range.1).sum() {
            break;
        }
    }
    count
}

fn read(thread: i32, remote: &[libc::iovec], bytes: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    #[expect(unsafe_code, reason = "a system call without a safe wrapper")]
    // SAFETY: the kernel writes only within `local`, which is borrowed mutably. The remote
    // addresses are the other process's, and are never used here.
    let read =
        unsafe { libc::process_vm_readv(thread, &local, 1, remote.as_ptr(), remote.len() as _, 0) };
    usize::try_from(read).map_err(|_| io::Error::last_os_error())
}
