//! Numbers and names as few bytes: seven bits in each, and the sign in the lowest bit.

#[derive(Default)]
pub struct Packer(pub Vec<u8>);

impl Packer {
    pub fn number(&mut self, number: impl Into<i128>) {
        let number = number.into();
        let mut rest = ((number << 1) ^ (number >> 127)).cast_unsigned();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
    }

    /// For a number that is not negative.
    pub fn optional(&mut self, number: Option<impl Into<i128>>) {
        self.number(number.map_or(-1, Into::into));
    }

    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    pub fn text(&mut self, text: &str) {
        self.count(text.len());
        self.0.extend(text.as_bytes());
    }
}

/// Each method gives `None` for bytes that no [`Packer`] wrote.
pub struct Unpacker<'a>(pub &'a [u8]);

impl Unpacker<'_> {
    pub fn number<T: TryFrom<i128>>(&mut self) -> Option<T> {
        let mut bits = 0_u128;
        for shift in (0..128).step_by(7) {
            let byte = *self.0.split_off_first()?;
            bits |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return ((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed()).try_into().ok();
            }
        }
        None
    }

    pub fn optional<T: TryFrom<i128>>(&mut self) -> Option<Option<T>> {
        match self.number::<i128>()? {
            -1 => Some(None),
            number => number.try_into().ok().map(Some),
        }
    }

    pub fn flag(&mut self) -> Option<bool> {
        Some(self.number::<u8>()? != 0)
    }

    pub fn text(&mut self) -> Option<String> {
        let length: usize = self.number()?;
        str::from_utf8(self.0.split_off(..length)?).ok().map(String::from)
    }

    /// A count, and then so many items.
    pub fn list<T, C: FromIterator<T>>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<C> {
        (0..self.number::<usize>()?).map(|_| item(self)).collect()
    }
}
