//! A ratio, and how far it can be trusted.

use std::fmt;

/// The fewest samples whose least and greatest hold the true median 95 times in 100.
pub const FEWEST_SAMPLES: u32 = 6;

/// The median of some samples, in an interval that holds the true median at least 95 times in 100.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    /// This is the interval of the sign test, which assumes only that the samples are independent.
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let count = samples.len();
        // The chances that exactly, and that at most, `outside + 1` samples are below the true median.
        let mut exactly = 0.5_f64.powf(count as f64);
        let (mut at_most, mut outside) = (exactly, 0);
        loop {
            exactly *= (count - outside) as f64 / (outside + 1) as f64;
            at_most += exactly;
            if at_most > 0.025 {
                break;
            }
            outside += 1;
        }
        let (low, high) = (samples[outside], samples[count - 1 - outside]);
        Self { median: median(samples), low, high }
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, low, high } = self;
        let places = if *median < 10.0 { 2 } else { 1 };
        write!(f, "{median:.places$}x ({low:.places$} to {high:.places$})")
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

#[test]
fn the_interval_has_the_ranks_of_the_sign_test() {
    for (count, low, high) in [(6, 1, 6), (8, 1, 8), (9, 2, 8), (12, 3, 10), (100, 40, 61)] {
        let ratio = Ratio::of((1..=count).rev().map(f64::from).collect());
        let median = f64::from(count + 1) / 2.0;
        assert_eq!(ratio, Ratio { median, low: low.into(), high: high.into() });
    }
}
