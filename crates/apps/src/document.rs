//! The values of a TOML file, each of which knows where it stands.

use std::fmt::Display;

use toml::de::DeValue;

use crate::{listed, quoted};

/// A mistake, and the byte of the file at which it is.
#[derive(Debug)]
pub struct Wrong {
    pub at: usize,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Wrong>;

#[derive(Clone, Copy)]
pub struct Node<'a> {
    /// For an item of a list, that of the list.
    pub key: &'a str,
    pub at: usize,
    pub value: &'a DeValue<'a>,
}

/// A table with no unknown key.
pub struct Table<'a>(Vec<Node<'a>>);

impl<'a> Node<'a> {
    pub fn wrong(self, message: impl Display) -> Wrong {
        Wrong { at: self.at, message: message.to_string() }
    }

    fn must_be(self, what: &str) -> Wrong {
        self.wrong(format!("{} must be {what}", quoted(self.key)))
    }

    pub fn text(self) -> Result<&'a str> {
        match self.value.as_str().ok_or_else(|| self.must_be("text in quotes"))? {
            text if text.contains('\0') => {
                Err(self.must_be("text with no NUL, which no program can be given"))
            }
            text => Ok(text),
        }
    }

    pub fn switch(self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.must_be("true or false, with no quotes"))
    }

    pub fn number(self) -> Result<f64> {
        let number = self.scalar().ok().and_then(|text| text.parse::<f64>().ok());
        number.filter(|number| number.is_finite()).ok_or_else(|| self.must_be("a number"))
    }

    /// Text, a number or a switch, as it would be typed.
    pub fn scalar(self) -> Result<String> {
        match self.value {
            DeValue::String(_) => self.text().map(String::from),
            DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix())
                .map(|integer| integer.to_string())
                .map_err(|_| self.must_be("a smaller number")),
            DeValue::Float(number) => Ok(number.as_str().into()),
            DeValue::Boolean(switch) => Ok(switch.to_string()),
            _ => Err(self.must_be("text in quotes, or a number")),
        }
    }

    /// `like` shows such a list.
    pub fn items(self, like: &str) -> Result<Vec<Self>> {
        let list = self.value.as_array().ok_or_else(|| self.must_be(&format!("a list, like {like}")))?;
        Ok(list.iter().map(|item| Self { at: item.span().start, value: item.get_ref(), ..self }).collect())
    }

    /// In the order of the file.
    pub fn entries(self, like: &str) -> Result<Vec<Self>> {
        let table = self.value.as_table().ok_or_else(|| self.must_be(&format!("a table, like {like}")))?;
        let mut entries: Vec<_> = table
            .iter()
            .map(|(key, value)| Self { key: key.get_ref(), at: key.span().start, value: value.get_ref() })
            .collect();
        entries.sort_by_key(|entry| entry.at);
        Ok(entries)
    }

    pub fn table(self, like: &str, keys: &[&str]) -> Result<Table<'a>> {
        let entries = self.entries(like)?;
        let Some(unknown) = entries.iter().find(|entry| !keys.contains(&entry.key)) else {
            return Ok(Table(entries));
        };
        let fix = match crate::read::KEYS.contains(&unknown.key) {
            true => "it belongs at the top of the file, before the first [table]".into(),
            false => format!("the keys here are {}", listed(keys.iter().copied())),
        };
        Err(unknown.wrong(format!("the key {} is not known here; {fix}", quoted(unknown.key))))
    }
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.0.iter().find(|entry| entry.key == key).copied()
    }

    pub fn read<T>(&self, key: &str, read: impl FnOnce(Node<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        self.read(key, |node| node.text().map(String::from))
    }
}
