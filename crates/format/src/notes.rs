//! The ELF notes that the kernel shows of itself and of its modules.

/// The GNU build-id among ELF notes in this machine's byte order.
pub fn build_id_in_notes(mut notes: &[u8]) -> Option<Vec<u8>> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let (header, rest) = notes.split_first_chunk::<12>()?;
        let [name_size, size, kind] =
            [0, 1, 2].map(|index| u32::from_ne_bytes(header.as_chunks().0[index]) as usize);
        let (name, rest) = rest.split_at_checked(name_size.next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..size).map(<[u8]>::to_vec);
        }
        notes = rest.get(size.next_multiple_of(4)..)?;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn other_owners_notes_are_passed_over() {
        let note =
            |name: &[u8], id| [&[4, 2, 3].map(u32::to_ne_bytes).concat(), name, &[id; 4]].concat();
        assert_eq!(
            super::build_id_in_notes(&[note(b"Xen\0", 1), note(b"GNU\0", 2)].concat()),
            Some(vec![2, 2])
        );
    }
}
