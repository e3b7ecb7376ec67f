use dandori_model::advice::Preference;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PATTERNS: [&str; 3] = ["gpu", "compute", "big-memory"];

fn shares(text: &str) -> Result<Vec<f64>, String> {
    text.parse::<Preference>().and_then(|it| it.shares(&PATTERNS, 2)).map_err(|invalid| invalid.0)
}

#[test]
fn weights_are_read_as_people_write_them() {
    for text in ["gpu=3,compute=1", " Compute = 0.5 , GPU=1.5 ", "gpu:3,compute", "3:1", "6:2:0"] {
        assert_eq!(shares(text), Ok(vec![0.75, 0.25, 0.0]), "{text}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    for (text, cause) in [
        ("", "no weights"),
        ("gpu=0,compute=0", "all the weights are zero"),
        ("0:0:0", "all the weights are zero"),
        ("gpus=1", "unknown pattern \"gpus\"; the patterns are gpu, compute, big-memory"),
        ("gpu=1,gpu=2", "given twice"),
        ("gpu=-1", "\"-1\" is not a weight"),
        ("gpu=NaN", "is not a weight"),
        ("1:inf", "is not a weight"),
        ("gpu=1,", "cannot name a pattern"),
        ("1:2:3:4", "there are 3 patterns"),
        (&"1:".repeat(40), "limit of 32"),
    ] {
        assert!(shares(text).is_err_and(|why| why.contains(cause)), "{text}: {:?}", shares(text));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_accepted_reads_back_and_sums_to_one(
        text in "((gpu|compute|big-memory|[0-9.e-]{1,4})[=:, ]?[0-9]?[,:]?){1,3}|\\PC{0,20}",
    ) {
        if let Ok(preference) = text.parse::<Preference>() {
            prop_assert_eq!(preference.to_string().parse(), Ok(preference));
        }
        if let Ok(shares) = shares(&text) {
            prop_assert!(shares.iter().all(|share| (0.0..=1.0).contains(share)));
            prop_assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-9);
        }
    }

    #[test]
    fn names_and_order_mean_the_same(weights in [0..9_u8, 0..9_u8, 1..9_u8]) {
        let [gpu, compute, memory] = weights;
        let named = shares(&format!("big-memory={memory},gpu={gpu},compute={compute}"));
        prop_assert!(named.is_ok());
        prop_assert_eq!(named, shares(&format!("{gpu}:{compute}:{memory}")));
    }
}
