//! Any bytes as a tar. What is accepted packs to an archive that is accepted too, and holds the same tree.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.to_vec();
    // Mutation would otherwise rarely get past a checksum.
    for block in bytes.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar") && block[511] == 0) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    if let Some(snapshot) = tarview_fuzz::exercise(&bytes) {
        let again = tarview_fuzz::open(&tarview_fuzz::packed(&snapshot).unwrap(), &tarview_fuzz::options()).unwrap();
        assert_eq!(tarview::diff(&snapshot, &again, Default::default()).unwrap(), []);
    }
});
