//! Finds where a run of digits or the plain part of a string ends, sixteen bytes at a time.

use wide::{CmpEq, CmpLt, i8x16};

/// What is left of `text` from the first byte that a JSON string cannot hold as it is.
#[inline(always)]
pub(super) fn skip_plain(text: &[u8]) -> &[u8] {
    skip_until(text, |block| (block & i8x16::splat(!0x1F)).cmp_eq(i8x16::ZERO) | is_syntax(block))
}

/// What is left of `text` from the first byte that needs an escape or is not ASCII.
#[inline(always)]
pub(super) fn skip_plain_ascii(text: &[u8]) -> &[u8] {
    skip_until(text, |block| block.cmp_lt(i8x16::splat(b' '.cast_signed())) | is_syntax(block))
}

/// What is left of `text` from the first byte that is not a digit.
pub(super) fn skip_digits(text: &[u8]) -> &[u8] {
    let splat = |byte: u8| i8x16::splat(byte.cast_signed());
    skip_until(text, |block| block.cmp_lt(splat(b'0')) | splat(b'9').cmp_lt(block))
}

/// The part of `text` that comes before its tail `rest`.
pub(super) fn before<'a>(text: &'a [u8], rest: &[u8]) -> &'a [u8] {
    &text[..text.len() - rest.len()]
}

fn is_syntax(block: i8x16) -> i8x16 {
    block.cmp_eq(i8x16::splat(b'"'.cast_signed())) | block.cmp_eq(i8x16::splat(b'\\'.cast_signed()))
}

/// Skips to the first byte that `stops` marks. It must mark zeros, which fill up the last block.
#[inline(always)]
fn skip_until(text: &[u8], stops: impl Fn(i8x16) -> i8x16) -> &[u8] {
    let marks = |block: [u8; 16]| stops(bytemuck::cast(block)).move_mask() as u16;
    // Most strings end in their first block.
    match text.first_chunk().map(|&block| marks(block)) {
        Some(0) => &text[16 + count_unmarked(&text[16..], marks)..],
        Some(found) => &text[found.trailing_zeros() as usize..],
        None => &text[marks(last_block(text)).trailing_zeros() as usize..],
    }
}

#[inline(never)]
fn count_unmarked(text: &[u8], marks: impl Fn([u8; 16]) -> u16) -> usize {
    let (blocks, rest) = text.as_chunks();
    for (index, &block) in blocks.iter().enumerate() {
        if let found @ 1.. = marks(block) {
            return 16 * index + found.trailing_zeros() as usize;
        }
    }
    16 * blocks.len() + marks(last_block(rest)).trailing_zeros() as usize
}

/// Fills up fewer than sixteen bytes with zeros. Two reads that may overlap take all of the bytes.
fn last_block(text: &[u8]) -> [u8; 16] {
    let block = if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        u128::from(u64::from_le_bytes(first))
            | u128::from(u64::from_le_bytes(last)) << (8 * (text.len() - 8))
    } else if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        (u64::from(u32::from_le_bytes(first))
            | u64::from(u32::from_le_bytes(last)) << (8 * (text.len() - 4)))
            .into()
    } else {
        text.iter().rfold(0, |block, &byte| block << 8 | u32::from(byte)).into()
    };
    block.to_le_bytes()
}
