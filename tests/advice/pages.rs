//! Advice and the survey in a browser.

use super::{add_user, survey};
use crate::support::{Cluster, Surfer, assert_contains};

#[test]
fn sliders_size_a_job_and_its_page_asks_whether_that_was_wanted() {
    let cluster = Cluster::up(8);
    let ann = Surfer::with_token(&cluster, &add_user(&cluster, "ann"));
    assert_contains(&ann.page("/advice?prefer.compute=5&prefer.gpu=0"), "--memory 2G");
    assert_contains(&ann.page("/advice?prefer.compute=0"), "All the weights are zero");
    assert_contains(&ann.page("/apps/command"), "type=\"range\" name=\"prefer.storage\"");

    let form = [("f-command", "true"), ("prefer.compute", "5"), ("prefer.gpu", "0"), ("cpus", "3")];
    assert_contains(&ann.post("/apps/command/preview", &form).expect(200), "Cheapest");
    assert_eq!(ann.post("/apps/command", &form).done(), "/jobs/1");
    let request = &cluster.await_state(1, "succeeded")["request"];
    assert_eq!((request["cpus"].as_u64(), request["memory"].as_u64()), (Some(3), Some(2 << 30)));
    assert_contains(
        &ann.page("/apps/command?from=1"),
        "name=\"prefer.compute\" min=\"0\" max=\"5\" value=\"5\"",
    );

    assert_contains(&ann.page("/jobs/1"), "Was this what you wanted?");
    ann.post("/advice/ratings/1", &[("satisfied", "false"), ("remark", "<x-evil>")]).done();
    assert!(!ann.page("/jobs/1").contains("Was this what you wanted?"));
    let page = Surfer::admin(&cluster).page("/advice/model");
    assert!(page.contains("&lt;x-evil&gt;") && !page.contains("<x-evil"), "{page}");
    ann.get("/advice/model").expect(403);
}

#[test]
fn the_survey_is_offered_until_it_is_answered_and_an_admin_names_its_factors() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let admin = Surfer::admin(&cluster);
    assert_contains(&admin.page("/apps/command"), "Twenty short questions");
    assert_contains(&admin.post("/advice/survey", &[("memory", "9")]).expect(422), "out of range");
    admin.post("/advice/survey", &[("memory", "4"), ("cost", "2")]).done();
    assert_contains(&admin.page("/advice/survey"), "name=\"memory\" value=\"4\" checked");
    assert!(!admin.page("/apps/command").contains("Twenty short questions"));

    cluster.write("ours.csv", survey::unusual(100));
    cluster.dandori("survey import ours.csv").ok();
    let page = admin.page("/advice/model");
    ["Scree plot", "Loadings", "Left out of the fit"].iter().for_each(|part| assert_contains(&page, part));
    admin.post("/advice/model", &[("factor", "gpu"), ("name", "<b>")]).expect(422);
    admin.post("/advice/model", &[("factor", "gpu"), ("name", "training")]).done();
    assert_contains(&admin.page("/advice"), "prefer.training");
}
