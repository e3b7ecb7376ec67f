//! The calls about advice and the survey.

use dandori_model::JobId;
use dandori_model::advice::{
    Advice, AdviceRequest, Answers, FactorName, JobPattern, Rating, Respondents, SiteModel, SurveyReport,
};
use dandori_model::learn::Imported;

use crate::{Client, Result};

impl Client {
    pub fn patterns(&self) -> Result<Vec<JobPattern>> {
        self.get_json("patterns", &())
    }

    pub fn advise(&self, request: &AdviceRequest) -> Result<Advice> {
        self.post_json("advice", request)
    }

    pub fn rate(&self, job: JobId, rating: &Rating) -> Result<()> {
        self.put_json(&format!("jobs/{job}/rating"), rating)
    }

    /// The caller's own. Empty if they have given none.
    pub fn answers(&self) -> Result<Answers> {
        self.get_json("survey/answers", &())
    }

    pub fn answer(&self, answers: &Answers) -> Result<()> {
        self.put_json("survey/answers", answers)
    }

    /// Returns how many respondents that was, as does the next.
    pub fn forget_answers(&self) -> Result<u64> {
        self.delete_json("survey/answers", &())
    }

    pub fn forget_imported_answers(&self) -> Result<u64> {
        self.delete_json("survey/respondents", &())
    }

    pub fn respondents(&self) -> Result<Respondents> {
        self.get_json("survey/respondents", &())
    }

    /// Safe to repeat.
    pub fn import_answers(&self, respondents: &Respondents) -> Result<Imported> {
        self.post_json("survey/respondents", respondents)
    }

    pub fn survey_report(&self) -> Result<SurveyReport> {
        self.get_json("survey/model", &())
    }

    pub fn name_factor(&self, name: &FactorName) -> Result<SiteModel> {
        self.post_json("survey/model", name)
    }
}
