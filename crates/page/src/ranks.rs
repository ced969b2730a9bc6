//! The comparison of a job's ranks, for the heat map.

use foldhash::HashMap;
use serde_json::{Value, json};
use tison_profile::{Activity, Balance, EventId, FunctionSpread, Member, Profile};
use tison_views::balance::{BalanceReport, Members};

const MOST_FUNCTIONS: usize = 30;
/// Of the busiest rank's time.
const LEAST_PERCENT: f64 = 0.5;

/// `None` unless several ranks can be compared.
pub(crate) fn describe(profile: &Profile, event: EventId) -> Option<Value> {
    let balance = &Balance::of_ranks(&profile.job, event);
    if balance.members.len() < 2 || balance.functions.is_empty() {
        return None;
    }
    let report =
        BalanceReport { profile, balance, members: Members::Ranks, percent_limit: LEAST_PERCENT };
    let mut functions: Vec<_> = report.functions().collect();
    functions.sort_by(|first, second| second.own.max.total_cmp(&first.own.max));
    functions.truncate(MOST_FUNCTIONS);
    functions.sort_by_key(|function| function.activity);

    let rows = functions.iter().zip(periods(&functions, &balance.members));
    let rows = rows.map(|(function, periods)| {
        let ((name, module), [slowest, imbalance, _]) =
            (report.names(function), report.blame(function));
        json!({
            "name": name,
            "module": module,
            "isWaiting": function.activity != Activity::Computation,
            "periods": periods,
            "slowest": slowest,
            "imbalance": imbalance,
        })
    });
    let outliers = balance.outliers();
    let members = balance.members.iter().enumerate().map(|(index, member)| {
        json!({
            "rank": member.number,
            "host": member.place,
            "computation": member.computation(),
            "isOutlier": outliers.contains(&index),
        })
    });
    let findings = report.findings().into_iter().filter(|line| !line.is_empty());
    Some(json!({
        "findings": Value::from_iter(findings),
        "members": Value::from_iter(members),
        "functions": Value::from_iter(rows),
    }))
}

/// For each function, what each member spent in it.
fn periods(functions: &[&FunctionSpread], members: &[Member]) -> Vec<Vec<f64>> {
    let rows: HashMap<_, _> = functions.iter().map(|it| it.function).zip(0..).collect();
    let mut periods = vec![vec![0.0; members.len()]; functions.len()];
    for (column, member) in members.iter().enumerate() {
        let shown = member.totals.iter().filter_map(|it| Some((*rows.get(&it.function)?, it.own)));
        shown.for_each(|(row, own): (usize, _)| periods[row][column] += own.period as f64);
    }
    periods
}
