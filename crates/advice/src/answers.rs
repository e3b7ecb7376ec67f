//! Between the survey's answers and tables of numbers.

use dandori_factor::{Reading, Table};
use dandori_model::Invalid;
use dandori_model::advice::{Answers, QUESTIONS, Question};

/// An item is fitted if this part of the respondents answered it. One that few did would leave all others out.
const ANSWERED: f64 = 0.8;

/// With the items that most respondents answered, in the survey's order.
pub fn table_of(all: &[Answers]) -> Table {
    let is_common = |item: &&str| {
        all.iter().filter(|answers| answers.0.contains_key(*item)).count() as f64
            >= ANSWERED * all.len() as f64
    };
    let items: Vec<_> = QUESTIONS.iter().map(|question| question.item).filter(is_common).collect();
    let row =
        |answers: &Answers| items.iter().map(|item| answers.0.get(*item).copied().map(f64::from)).collect();
    Table { rows: all.iter().map(row).collect(), items: items.into_iter().map(String::from).collect() }
}

/// Says whether the table had the item.
pub fn leave_out(table: &mut Table, item: &str) -> bool {
    let Some(column) = table.items.iter().position(|it| it == item) else { return false };
    table.items.remove(column);
    table.rows.iter_mut().for_each(|row| _ = row.remove(column));
    true
}

/// The rows of a file as answers, and the columns that are no question. A header is an item's name or holds its
/// question. Twenty columns of which none is known are the questions in order.
pub fn answers_in(reading: &Reading) -> Result<(Vec<Answers>, Vec<String>), Invalid> {
    let Table { items: headers, rows } = &reading.table;
    let mut questions: Vec<_> = headers.iter().map(|header| question_in(header)).collect();
    if questions.iter().all(Option::is_none) {
        if headers.len() != QUESTIONS.len() {
            return Err(Invalid(format!(
                "no column is a question of the survey; name them as `dandori survey questions` does, or give all {} \
                 in that order",
                QUESTIONS.len()
            )));
        }
        questions = QUESTIONS.iter().map(Some).collect();
    }
    for (place, question) in questions.iter().enumerate() {
        if let Some(question) = question.filter(|_| questions[..place].contains(question)) {
            return Err(Invalid(format!("two columns answer {}; remove the duplicate", question.item)));
        }
    }
    let mut all = Vec::new();
    for (row, line) in rows.iter().zip(&reading.lines) {
        let given = questions.iter().zip(row).filter_map(|(question, answer)| question.zip(*answer));
        let levels = given
            .map(|(question, answer)| Ok((question.item.into(), Answers::level(question.item, answer)?)));
        let levels = levels.collect::<Result<_, Invalid>>();
        all.push(Answers(levels.map_err(|Invalid(why)| Invalid(format!("line {line}: {why}")))?));
    }
    all.retain(|answers| !answers.0.is_empty());
    let unknown = headers.iter().zip(&questions).filter(|(_, question)| question.is_none());
    Ok((all, unknown.map(|(header, _)| header.clone()).collect()))
}

fn question_in(header: &str) -> Option<&'static Question> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
    let header = letters(header);
    QUESTIONS
        .iter()
        .find(|question| header == letters(question.item) || header.contains(&letters(question.text)))
}
