/// Why answers could not be read or fitted. Each message names the cause and the fix.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("The survey has more than {limit} {what}. Keep only the answers that you need.")]
    TooLarge { what: &'static str, limit: usize },
    #[error("Cannot read the file: {0}. Export it again as CSV or xlsx.")]
    Unreadable(String),
    #[error("Found no header. Put the items' names in one row above the answers, a column for each.")]
    NoHeader,
    #[error("No column holds answers. Write them below the header as numbers, such as 4 or \"4 - agree\".")]
    NoAnswers,
    #[error("Line {line}, column {item}: cannot read {value:?}. {fix}.")]
    Cell { line: usize, item: String, value: String, fix: &'static str },
    #[error("{place}, column {item}: {value} is out of range. Give an answer from {low} to {high}, or none.")]
    OutOfRange { place: String, item: String, value: f64, low: f64, high: f64 },
    #[error("Respondent {respondent} has {answers} answers for {items} items. Give a value for each item.")]
    Ragged { respondent: usize, answers: usize, items: usize },
    #[error("Two items are named {0}. Rename or remove the duplicate.")]
    DuplicateName(String),
    #[error("Items {0} and {1} are duplicates: either's answers give the other's. Remove one of them.")]
    Duplicate(String, String),
    #[error("Item {0} is constant: everyone gave the same answer. Remove it, or gather more answers.")]
    Constant(String),
    #[error(
        "The correlation matrix is singular: item {0} follows from those before it, as a total does. Remove it."
    )]
    Singular(String),
    #[error("Too few items: {0}, where a factor needs at least 3. Add items.")]
    TooFewItems(usize),
    #[error(
        "Too few respondents: {complete} answered every item, and {items} items need at least {}. \
         Gather more answers, or remove items.", items + 1
    )]
    TooFewRespondents { complete: usize, items: usize },
    #[error(
        "Too many factors: {items} items cannot determine {factors}. Ask for at most {most}, or add items."
    )]
    TooManyFactors { factors: usize, items: usize, most: usize },
    #[error("Cannot fit 0 factors. Ask for at least 1.")]
    NoFactors,
    #[error("Cannot drop items of communality below {0}. Give a value from 0 to 1, such as 0.3.")]
    Threshold(f64),
    #[error(
        "Dropping items of low communality leaves {left}, and {needed} are needed. Lower the threshold, or ask for fewer factors."
    )]
    TooManyDropped { left: usize, needed: usize },
    #[error("Unknown {what} {value:?}. Use {choices}.")]
    Unknown { what: &'static str, value: String, choices: &'static str },
    #[error("The model's loadings are malformed. Give each item a number for each factor.")]
    Loadings,
    #[error(
        "The two models share fewer than 2 items. Name the columns as the default model names its items."
    )]
    NothingShared,
    #[error(
        "Too few respondents to compare the models: none of the {0} can be left out. Gather more answers."
    )]
    TooFewToCompare(usize),
}

impl Error {
    pub(crate) fn check_size(size: usize, limit: usize, what: &'static str) -> Result<(), Self> {
        if size > limit { Err(Self::TooLarge { what, limit }) } else { Ok(()) }
    }

    pub(crate) fn unreadable(cause: impl ToString) -> Self {
        Self::Unreadable(cause.to_string())
    }
}
