//! Rows of a workbook's first visible sheet.

use std::io::{Cursor, Read};

use roxmltree::{Document, Node};
use zip::ZipArchive;

use crate::read::{Row, Sheet};
use crate::{Error, MAX_BYTES};

/// Of the elements that are open at once. Spreadsheets write far fewer.
const MOST_OPEN: usize = 32;
const MOST_OPEN_ATTRIBUTES: usize = 128;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

pub fn read(bytes: &[u8]) -> Result<Sheet, Error> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(Error::unreadable)?;
    let strings = shared_strings(&mut archive)?;
    let path = first_sheet(&mut archive)?;
    let xml = part(&mut archive, &path)?;
    let (mut sheet, mut line) = (Sheet::default(), 0_usize);
    for cells in named(parse(&xml)?.root(), "row") {
        line = cells.attribute("r").and_then(|line| line.parse().ok()).unwrap_or(line.saturating_add(1));
        let (mut row, mut column) = (Row::new(line), 0_usize);
        for cell in cells.children().filter(|node| node.tag_name().name() == "c") {
            column = cell.attribute("r").and_then(column_index).unwrap_or(column);
            let value = named(cell, "v").find_map(|value| value.text()).unwrap_or_default();
            match cell.attribute("t") {
                Some("s") => {
                    let string = value.parse().ok().and_then(|index: usize| strings.get(index));
                    sheet.put(
                        &mut row,
                        column,
                        string.ok_or_else(|| Error::unreadable("a cell's text is missing"))?,
                    )?;
                }
                Some("inlineStr") => sheet.put(&mut row, column, &text(cell))?,
                _ => sheet.put(&mut row, column, value)?,
            }
            column = column.saturating_add(1);
        }
        sheet.push(row)?;
    }
    Ok(sheet)
}

fn shared_strings(archive: &mut Archive) -> Result<Vec<String>, Error> {
    const PATH: &str = "xl/sharedStrings.xml";
    if archive.by_name(PATH).is_err() {
        return Ok(Vec::new());
    }
    let xml = part(archive, PATH)?;
    Ok(named(parse(&xml)?.root(), "si").map(text).collect())
}

fn first_sheet(archive: &mut Archive) -> Result<String, Error> {
    let (book, links) = (part(archive, "xl/workbook.xml")?, part(archive, "xl/_rels/workbook.xml.rels")?);
    let (book, links) = (parse(&book)?, parse(&links)?);
    let sheet = named(book.root(), "sheet")
        .find(|sheet| sheet.attribute("state").is_none_or(|state| state == "visible"));
    let id = sheet
        .and_then(|sheet| sheet.attributes().find(|attribute| attribute.name() == "id"))
        .map(|id| id.value());
    let link = named(links.root(), "Relationship").find(|link| link.attribute("Id") == id);
    let target =
        link.and_then(|link| link.attribute("Target")).ok_or_else(|| Error::unreadable("it has no sheet"))?;
    Ok(target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), str::to_owned))
}

fn part(archive: &mut Archive, path: &str) -> Result<String, Error> {
    let file = archive.by_name(path).map_err(|_| Error::unreadable(format!("the workbook lacks {path}")))?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::unreadable)?;
    Error::check_size(bytes.len(), MAX_BYTES, "bytes once unpacked")?;
    String::from_utf8(bytes).map_err(Error::unreadable)
}

fn parse(xml: &str) -> Result<Document<'_>, Error> {
    check_nesting(xml)?;
    Document::parse(xml).map_err(Error::unreadable)
}

/// Reading takes time with the square of the depth, and of the attributes and namespaces in scope.
fn check_nesting(mut xml: &str) -> Result<(), Error> {
    let mut open = Vec::new();
    while let Some((_, tag)) = xml.split_once('<') {
        let unparsed = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")];
        if let Some((inside, end)) =
            unparsed.iter().find_map(|(start, end)| Some((tag.strip_prefix(start)?, end)))
        {
            xml = inside.split_once(end).unwrap_or_default().1;
            continue;
        }
        let (mut quote, mut attributes) = (None, open.last().copied().unwrap_or(0));
        let end = tag.bytes().position(|byte| {
            match (quote, byte) {
                (None, b'"' | b'\'') => (quote, attributes) = (Some(byte), attributes + 1),
                _ if quote == Some(byte) => quote = None,
                _ => {}
            }
            quote.is_none() && byte == b'>'
        });
        Error::check_size(open.len(), MOST_OPEN, "elements inside each other")?;
        Error::check_size(attributes, MOST_OPEN_ATTRIBUTES, "attributes around one element")?;
        let inside;
        (inside, xml) = tag.split_at(end.unwrap_or(tag.len()));
        if inside.starts_with('/') {
            open.pop();
        } else if !inside.ends_with('/') {
            open.push(attributes);
        }
    }
    Ok(())
}

fn named<'a, 'x>(within: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    within.descendants().filter(move |node| node.tag_name().name() == name)
}

/// Joins a string's runs, without the readings that Japanese Excel adds.
fn text(string: Node) -> String {
    let runs =
        named(string, "t").filter(|run| run.parent().is_none_or(|parent| parent.tag_name().name() != "rPh"));
    runs.filter_map(|run| run.text()).collect()
}

/// 27 for `AB3`.
fn column_index(reference: &str) -> Option<usize> {
    let letters = reference.bytes().take_while(u8::is_ascii_uppercase).take(4);
    letters.fold(0, |index, letter| index * 26 + usize::from(letter - b'A') + 1).checked_sub(1)
}
