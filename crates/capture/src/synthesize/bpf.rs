//! The BPF programs that are already loaded. Only CAP_SYS_ADMIN may list them.

#![expect(unsafe_code, reason = "the system call has no safe wrapper")]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use tison_format::Ksymbol;

use super::Records;

const PROG_GET_NEXT_ID: libc::c_long = 11;
const PROG_GET_FD_BY_ID: libc::c_long = 13;
const OBJ_GET_INFO_BY_FD: libc::c_long = 15;
/// The verifier's limit on the functions of one program.
const MOST_FUNCTIONS: usize = 256;

/// The kernel's `bpf_prog_info`, as far as it is needed. A length of zero asks for no data.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    unused_0: [u64; 8],
    name: [u8; 16],
    unused_80: [u64; 3],
    address_count: u32,
    length_count: u32,
    addresses: u64,
    lengths: u64,
    unused_128: [u32; 13],
    tag_count: u32,
    tags: u64,
}

/// Names each function as kallsyms does when the program has no type information.
pub(super) fn describe(records: &mut Records) {
    let mut id = 0;
    while let Some((_, [_, next, ..])) = ask(PROG_GET_NEXT_ID, id) {
        id = next;
        let Some((descriptor, _)) = ask(PROG_GET_FD_BY_ID, id) else { continue };
        // SAFETY: the descriptor is new, and nothing else owns it.
        describe_program(&unsafe { OwnedFd::from_raw_fd(descriptor) }, records);
    }
}

/// Runs a command whose one argument is an id. Gives its result and what it wrote back.
fn ask(command: libc::c_long, id: u32) -> Option<(i32, [u32; 3])> {
    let mut attr = [id, 0, 0];
    // SAFETY: the kernel uses no more of `attr` than its size, and these commands follow no pointer.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut attr, size_of_val(&attr)) };
    (result >= 0).then_some((result as i32, attr))
}

fn describe_program(program: &OwnedFd, records: &mut Records) {
    let mut addresses = [0_u64; MOST_FUNCTIONS];
    let mut lengths = [0_u32; MOST_FUNCTIONS];
    let mut tags = [[0_u8; 8]; MOST_FUNCTIONS];
    let mut info = ProgramInfo {
        address_count: MOST_FUNCTIONS as u32,
        length_count: MOST_FUNCTIONS as u32,
        tag_count: MOST_FUNCTIONS as u32,
        addresses: addresses.as_mut_ptr().expose_provenance() as u64,
        lengths: lengths.as_mut_ptr().expose_provenance() as u64,
        tags: tags.as_mut_ptr().expose_provenance() as u64,
        ..ProgramInfo::default()
    };
    #[repr(C)]
    struct Request(i32, u32, *mut ProgramInfo);
    let mut request = Request(program.as_raw_fd(), size_of::<ProgramInfo>() as u32, &raw mut info);
    // SAFETY: every pointer leads to a live buffer that is as long as the count beside it says.
    let result = unsafe {
        libc::syscall(libc::SYS_bpf, OBJ_GET_INFO_BY_FD, &raw mut request, size_of::<Request>())
    };
    let own_name = String::from_utf8_lossy(&info.name);
    let functions = addresses.into_iter().zip(lengths).zip(tags).enumerate();
    for (index, ((start, length), tag)) in
        functions.take_while(|(_, ((start, _), _))| result == 0 && *start != 0)
    {
        let own_name = if index == 0 { own_name.trim_end_matches('\0') } else { "F" };
        let name = format!("bpf_prog_{:016x}_{own_name}", u64::from_be_bytes(tag));
        let name = name.strip_suffix('_').unwrap_or(&name).as_bytes();
        let symbol = Ksymbol { start, length, is_removed: false, name };
        symbol.encode(records.attr, &Records::stamp(0, 0), &mut records.bytes);
    }
}
