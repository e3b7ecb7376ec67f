//! Grid Engine's XML, which unlike its tables cuts nothing short.

use xmlparser::{ElementEnd, Token, Tokenizer};

const DEPTH: usize = 32;

/// Entities are left as they are, since no name or number that is read holds one.
#[derive(Debug, Default)]
pub struct Element<'a> {
    pub tag: &'a str,
    /// Its attribute `name`.
    pub name: &'a str,
    pub text: &'a str,
    pub children: Vec<Self>,
}

impl<'a> Element<'a> {
    /// Only a whole document with this root.
    pub fn parse(text: &'a str, root: &str) -> Option<Self> {
        let mut open = vec![Self::default()];
        for token in Tokenizer::from(text) {
            match token.ok()? {
                Token::ElementStart { .. } if open.len() > DEPTH => return None,
                Token::ElementStart { local, .. } => {
                    open.push(Self { tag: local.as_str(), ..Self::default() })
                }
                Token::Attribute { local, value, .. } if local.as_str() == "name" => {
                    open.last_mut()?.name = value.as_str();
                }
                Token::Text { text } => open.last_mut()?.text = text.as_str().trim(),
                Token::ElementEnd { end: ElementEnd::Close(..) | ElementEnd::Empty, .. } => {
                    let closed = open.pop()?;
                    open.last_mut()?.children.push(closed);
                }
                _ => {}
            }
        }
        let [mut document] = <[Self; 1]>::try_from(open).ok()?;
        document.children.pop().filter(|element| element.tag == root)
    }

    pub fn all(&self, tag: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.tag == tag)
    }

    /// The text of the child with this tag or name.
    pub fn value(&self, key: &str) -> Option<&'a str> {
        self.children.iter().find(|child| child.tag == key || child.name == key).map(|child| child.text)
    }
}
