//! The pieces that stored formats are made of. Reading never panics: bad bytes give `None`.

use integer_encoding::VarInt;

use crate::clock::Timestamp;

/// Takes fields off the front of a byte string.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*array)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub(crate) fn time(&mut self) -> Option<Timestamp> {
        self.array().map(Timestamp::from_bytes)
    }

    /// An unsigned LEB128 number.
    #[inline]
    pub(crate) fn number(&mut self) -> Option<u64> {
        match self.0 {
            [..0x80, ..] => self.byte().map(u64::from),
            _ => self.long_number(),
        }
    }

    /// Kept apart, so that the usual case is small enough to be inlined.
    #[inline(never)]
    fn long_number(&mut self) -> Option<u64> {
        let (number, length) = u64::decode_var(self.0)?;
        self.0.split_off(..length)?;
        Some(number)
    }

    /// Bytes behind their length.
    #[inline]
    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }

    #[inline]
    pub(crate) fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }
}

/// Appends the fields that [`Reader`] takes.
pub(crate) trait Writer {
    fn time(&mut self, time: Timestamp);
    fn number(&mut self, number: u64);
    fn bytes(&mut self, bytes: &[u8]);
}

impl Writer for Vec<u8> {
    fn time(&mut self, time: Timestamp) {
        self.extend_from_slice(&time.to_bytes());
    }

    fn number(&mut self, number: u64) {
        if number < 0x80 {
            return self.push(number as u8);
        }
        let mut buffer = [0; 10];
        let length = number.encode_var(&mut buffer);
        self.extend_from_slice(&buffer[..length]);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}
