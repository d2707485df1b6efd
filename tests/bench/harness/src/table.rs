//! Figures, as Markdown.

pub fn print(title: &str, columns: &[&str], rows: &[Vec<String>]) {
    if rows.is_empty() {
        return println!("### {title}\n\nNone of the chosen servers takes part.\n");
    }
    println!(
        "### {title}\n\n| {} |\n|---|{}",
        columns.join(" | "),
        "---|".repeat(columns.len() - 1)
    );
    rows.iter().for_each(|row| println!("| {} |", row.join(" | ")));
    println!();
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

pub fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", digits(seconds * 1e6)),
        ..1.0 => format!("{} ms", digits(seconds * 1e3)),
        _ => format!("{} s", digits(seconds)),
    }
}

pub fn size(bytes: f64) -> String {
    match bytes.abs() {
        ..1048576.0 => format!("{} KiB", digits(bytes / 1024.0)),
        _ => format!("{} MiB", digits(bytes / 1048576.0)),
    }
}

/// A dash if there is nothing to compare with.
pub fn ratio(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{}x", digits(value)))
}

/// About three significant digits, and all of a large number's.
pub fn digits(value: f64) -> String {
    match value.abs() {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}
