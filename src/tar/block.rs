//! The 512-byte block: its numbers, and telling a header from other bytes.

use std::ops::Range;

/// Bytes in a block.
pub const SIZE: usize = 512;
/// Bytes in a record of the default blocking factor.
pub const RECORD: u64 = 10240;

/// Where a header has its checksum.
pub const CHECKSUM: Range<usize> = 148..156;
/// Where it has the length of its data, its type, and the magic of ustar.
pub const SIZE_FIELD: Range<usize> = 124..136;
pub const TYPE_FLAG: usize = 156;
pub const MAGIC: usize = 257;

/// A number in octal or base-256. A blank field is zero, and what follows a NUL or a space is ignored.
pub fn parse_number(field: &[u8]) -> Option<i64> {
    if field[0] & 0x80 != 0 {
        // Two's complement, with the marker bit taken off.
        let first = i64::from(((field[0] << 1) as i8) >> 1);
        return field[1..].iter().try_fold(first, |value, &byte| value.checked_mul(256)?.checked_add(byte.into()));
    }
    // AIX starts a field with a NUL where the one before it overflowed.
    let digits = field.strip_prefix(b"\0").unwrap_or(field).trim_ascii_start();
    let mut value = 0;
    for &byte in digits {
        match byte {
            b'0'..=b'7' => value = value * 8 + i64::from(byte - b'0'),
            0 | b' ' => break,
            _ => return None,
        }
    }
    Some(value)
}

/// Whether `bytes` start with a block whose checksum holds, summed as unsigned bytes or, as old writers did, signed.
pub fn is_header(bytes: &[u8]) -> bool {
    let Some(block) = bytes.first_chunk::<SIZE>() else { return false };
    let Some(stored) = parse_number(&block[CHECKSUM]) else { return false };
    // Half a block cannot overflow 16 bits, and narrow sums vectorize best.
    let unsigned = |bytes: &[u8]| i64::from(bytes.iter().fold(0u16, |sum, &byte| sum + u16::from(byte)));
    let signed = |bytes: &[u8]| bytes.iter().map(|&byte| i64::from(byte as i8)).sum::<i64>();
    let blanks = CHECKSUM.len() as i64 * i64::from(b' ');
    stored == unsigned(&block[..SIZE / 2]) + unsigned(&block[SIZE / 2..]) - unsigned(&block[CHECKSUM]) + blanks
        || (stored != 0 && stored == signed(block) - signed(&block[CHECKSUM]) + blanks)
}

#[cfg(test)]
mod tests {
    use super::parse_number;

    #[test]
    fn numbers_may_be_blank_unterminated_or_negative() {
        assert_eq!(parse_number(b"        "), Some(0));
        assert_eq!(parse_number(b"  644 \0x"), Some(0o644));
        assert_eq!(parse_number(b"777777777777"), Some(0o777777777777));
        assert_eq!(parse_number(&[0xff; 12]), Some(-1));
        assert_eq!(parse_number(b"\x80\0\0\0\0\0\x01\0"), Some(256));
        assert_eq!(parse_number(b"\x80\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"), None);
        assert_eq!(parse_number(b"0000089\0"), None);
    }
}
