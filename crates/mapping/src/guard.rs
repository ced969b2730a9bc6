//! Turning SIGBUS in a mapped file into zeros and a flag.
//!
//! A signal handler has no argument, so the guarded ranges are in a static table.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::{io, mem, ptr};

/// The kernel's default limit on a process's mappings. Only the slots in use take memory.
const SLOT_COUNT: usize = 1 << 16;

struct Slot {
    /// Null while the slot is free.
    has_faulted: AtomicPtr<AtomicBool>,
    start: AtomicUsize,
    /// 0 while the slot guards nothing.
    length: AtomicUsize,
    is_writable: AtomicBool,
}

static SLOTS: [Slot; SLOT_COUNT] = [const {
    Slot {
        has_faulted: AtomicPtr::new(ptr::null_mut()),
        start: AtomicUsize::new(0),
        length: AtomicUsize::new(0),
        is_writable: AtomicBool::new(false),
    }
}; SLOT_COUNT];
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

/// While it lives, a fault in its mapping sets a flag, and the whole mapping then reads as zeros.
/// It must be dropped before the mapping.
pub(crate) struct Guard {
    slot: &'static Slot,
    _has_faulted: Arc<AtomicBool>,
}

impl Guard {
    pub fn new(
        mapped: Range<*const u8>,
        is_writable: bool,
        has_faulted: &Arc<AtomicBool>,
    ) -> io::Result<Self> {
        PREVIOUS_ACTION.get_or_init(install_handler);
        let flag = Arc::as_ptr(has_faulted).cast_mut();
        let take = |slot: &&Slot| {
            let is_free = slot.has_faulted.load(SeqCst).is_null();
            is_free
                && slot.has_faulted.compare_exchange(ptr::null_mut(), flag, SeqCst, SeqCst).is_ok()
        };
        let slot = SLOTS.iter().find(take).ok_or(io::ErrorKind::OutOfMemory)?;
        let start = mapped.start.addr() / page_size() * page_size();
        slot.start.store(start, SeqCst);
        slot.is_writable.store(is_writable, SeqCst);
        slot.length.store(mapped.end.addr() - start, SeqCst);
        Ok(Self { slot, _has_faulted: Arc::clone(has_faulted) })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.slot.length.store(0, SeqCst);
        self.slot.has_faulted.store(ptr::null_mut(), SeqCst);
    }
}

impl Slot {
    /// Its range, if that holds `address`.
    fn around(&self, address: usize) -> Option<Range<usize>> {
        let start = self.start.load(SeqCst);
        let range = start..start + self.length.load(SeqCst);
        // Another thread may have given the slot to a new mapping between the two reads.
        let is_one_mapping = self.start.load(SeqCst) == start;
        (is_one_mapping && range.contains(&address)).then_some(range)
    }
}

pub(crate) fn page_size() -> usize {
    // SAFETY: this only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Returns the action that it replaces.
fn install_handler() -> libc::sigaction {
    // SAFETY: zeros are a valid action, and `on_bus_error` has the signature for SA_SIGINFO.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        let mut previous = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        previous
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`. A positive code says that it holds an address.
    let address = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr().addr()) };
    if address.is_some_and(replace_with_zeros) {
        return;
    }
    // SAFETY: both calls are safe in a handler, and the action is one that the kernel gave us.
    unsafe {
        // A fault happens again on return, and then has its usual effect.
        if let (Some(previous), Some(_)) = (PREVIOUS_ACTION.get(), address) {
            libc::sigaction(signal, previous, ptr::null_mut());
        } else {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// False if `address` is in no guarded mapping.
fn replace_with_zeros(address: usize) -> bool {
    let found = SLOTS.iter().find_map(|slot| Some((slot, slot.around(address)?)));
    let Some((slot, range)) = found else { return false };
    let protection = match slot.is_writable.load(SeqCst) {
        true => libc::PROT_READ | libc::PROT_WRITE,
        false => libc::PROT_READ,
    };
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the thread that faulted borrows the mapping, so its guard and its flag are alive, and
    // the range holds nothing else. The flag is set before any thread can read the zeros.
    unsafe {
        (*slot.has_faulted.load(SeqCst)).store(true, SeqCst);
        let start = ptr::without_provenance_mut(range.start);
        libc::mmap(start, range.len(), protection, flags, -1, 0) != libc::MAP_FAILED
    }
}
