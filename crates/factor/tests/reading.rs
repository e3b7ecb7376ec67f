#![cfg(test)]

use std::io::{Cursor, Write};

use dandori_factor::{Error, MAX_BYTES, MAX_COLUMNS, MAX_ROWS, Skip, Table};
use proptest::prelude::*;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

fn refusal(text: &str) -> String {
    Table::read(text.as_bytes()).unwrap_err().to_string()
}

fn workbook(rows: &str) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, xml) in [
        (
            "xl/workbook.xml",
            r#"<workbook xmlns:r="r"><sheet state="hidden" r:id="a"/><sheet r:id="b"/></workbook>"#,
        ),
        (
            "xl/_rels/workbook.xml.rels",
            r#"<Relationships><Relationship Id="b" Target="two.xml"/></Relationships>"#,
        ),
        (
            "xl/sharedStrings.xml",
            "<sst><si><t>日時</t><rPh><t>ニチジ</t></rPh></si><si><r><t>g</t></r><r><t>pu</t></r></si></sst>",
        ),
        ("xl/two.xml", &format!("<worksheet>{rows}</worksheet>")),
    ] {
        archive.start_file(path, SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_form_export_keeps_only_its_answers() {
    let text = "ID,Zeitstempel,cpu,gpu,Comments\n\
        1,2026-01-02 10:00:00 AM,4 - agree,2 (16 GB),\"Fine,\nthanks\"\n\
        2,2026-01-03 11:00:00 AM,NA,5. Always,\n";
    let reading = Table::read(text.as_bytes()).unwrap();
    assert_eq!(reading.table.items, ["cpu", "gpu"]);
    assert_eq!(reading.table.rows, [[Some(4.0), Some(2.0)], [None, Some(5.0)]]);
    let reasons: Vec<_> = reading.skipped.iter().map(|skipped| skipped.reason).collect();
    assert_eq!(reasons, [Skip::Bookkeeping, Skip::Text, Skip::Text]);
    assert!(
        reading.check_range(1.0..=4.0).unwrap_err().to_string().starts_with("Line 4, column gpu: 5 is out")
    );
}

#[test]
fn a_workbook_is_read_from_its_first_visible_sheet() {
    let rows = r#"<row r="2"><c t="s"><v>0</v></c><c r="C2" t="s"><v>1</v></c></row>
        <row><c><v>46000.5</v></c><c r="C3" t="inlineStr"><is><t>4 - agree</t></is></c></row>"#;
    let reading = Table::read(&workbook(rows)).unwrap();
    assert_eq!(reading.table, Table { items: vec!["gpu".into()], rows: vec![vec![Some(4.0)]] });
    assert_eq!((reading.skipped[0].column.as_str(), reading.lines[0]), ("日時", 3));
}

#[test]
fn refusals_name_the_cell_or_the_cause() {
    assert!(refusal("a,b\r\n1,2\r\n\r\n3,x\r\n").starts_with("Line 4, column b: cannot read \"x\""));
    assert!(refusal("a;b\n1,234;2\n").contains("Write decimals with a point"));
    assert!(refusal("a,b\n1,2\n1,2,3\n").starts_with("Line 3, column 3"));
    assert!(refusal("a,a\n1,2\n").contains("Two items are named a"));
    assert!(refusal("1,2\n3,4\n").contains("no header"));
    assert!(refusal("a,b\nyes,no\n").contains("No column holds answers"));
    assert!(refusal("PK\x03\x04").contains("Export it again"));
}

#[test]
fn sizes_past_the_limits_are_refused() {
    for bytes in
        [vec![b' '; MAX_BYTES + 1], "a,".repeat(MAX_COLUMNS + 1).into(), "1\n".repeat(MAX_ROWS + 2).into()]
    {
        assert!(matches!(Table::read(&bytes), Err(Error::TooLarge { .. })));
    }
}

#[test]
fn a_workbook_that_would_take_hours_to_read_is_refused() {
    let is_too_large = |rows: String| matches!(Table::read(&workbook(&rows)), Err(Error::TooLarge { .. }));
    assert!(is_too_large("<row><!--</row>-->".repeat(100) + &"</row>".repeat(100)));
    assert!(is_too_large(format!("<row {}/>", String::from_iter((0..200).map(|n| format!("a{n}='>' "))))));
    assert!(!is_too_large("<row r='1'><c r='A1'/><![CDATA[<a>]]></row>".repeat(200)));
}

proptest! {
    #[test]
    fn the_way_a_table_is_saved_does_not_change_it(
        rows in prop::collection::vec(prop::collection::vec(prop::option::of(-20..20), 3), 0..8),
        (delimiter, point) in prop::sample::select(vec![(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
        newline in prop::sample::select(vec!["\n", "\r\n", "\r", "\n\n"]),
        start in prop::sample::select(vec!["", "\u{feff}", "Survey, autumn\n\n"]),
    ) {
        let quarters = |row: Vec<Option<i32>>| row.into_iter().map(|x| x.map(|x| f64::from(x) / 4.0)).collect();
        let rows: Vec<Vec<_>> = [vec![Some(1); 3]].into_iter().chain(rows).map(quarters).collect();
        let table = Table { items: vec!["a".into(), "b".into(), "c".into()], rows };
        let cell = |x: &Option<f64>| x.map_or("NA".into(), |x| x.to_string().replace('.', point));
        let lines = table.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join(delimiter));
        let text = [table.items.join(delimiter)].into_iter().chain(lines).collect::<Vec<_>>().join(newline);
        prop_assert_eq!(Table::read(format!("{start}{text}").as_bytes()).unwrap().table, table);
    }

    #[test]
    fn any_text_is_read_or_refused(text in "[a-c0-9,;\t\n\r\" .(é−-]{0,80}") {
        if let Ok(reading) = Table::read(text.as_bytes()) {
            prop_assert!(reading.table.rows.iter().all(|row| row.len() == reading.table.items.len()));
        }
    }
}
