//! Server CPU for one operation, beside the peers and the floors.

use anyhow::Result;

use crate::Options;
use crate::servers::Kind;
use crate::table::{self, paired, time};
use crate::work::{Contest, Work};

pub fn measure(options: &Options, work: Work) -> Result<()> {
    let kinds = options.choose(Kind::all(), |kind| work.has_floor() || !kind.is_floor())?;
    // These add a step to a plain `echo`, which the same kind of server does in the next turn.
    let adds_a_step = matches!(work, Work::Jwt | Work::Checked);
    let mut entries = Vec::new();
    for &kind in kinds.iter().filter(|kind| work.obstacle(**kind).is_none()) {
        entries.push((work, kind));
        entries.extend(adds_a_step.then_some((Work::Echo, kind)));
    }
    let contest = Contest::hold(options, &entries)?;

    let mut columns = vec!["Server", "CPU"];
    columns.extend(adds_a_step.then_some("CPU / plain `echo`'s"));
    columns.extend(
        work.has_floor().then_some(["CPU / hyper's", "CPU / axum-route's"]).iter().flatten(),
    );
    columns.extend(["Best peer's / CPU", "Per second", "p99", "Busy"]);
    let row = |kind: Kind| {
        let Some(own) = contest.series((work, kind)) else {
            return vec![
                kind.to_string(),
                format!("Cannot: {}", work.obstacle(kind).unwrap_or_default()),
            ];
        };
        let over = |entry| paired(Some(own), contest.series(entry));
        let mut row = vec![kind.to_string(), time(own.cost())];
        row.extend(adds_a_step.then(|| over((Work::Echo, kind))));
        if work.has_floor() {
            row.extend([over((work, Kind::Hyper)), over((work, Kind::AxumRoute))]);
        }
        row.extend([
            paired(contest.best_peer(work), Some(own)),
            format!("{:.0}", own.rate()),
            time(own.p99()),
            format!("{:.0}%", own.busy() * 100.0),
        ]);
        row
    };
    table::print(work.title(), &columns, &Vec::from_iter(kinds.into_iter().map(row)));
    Ok(())
}
