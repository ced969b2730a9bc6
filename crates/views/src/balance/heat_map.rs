//! Functions by ranks, as an SVG.

use std::io::{self, Write};

use tison_profile::{Activity, FunctionSpread};

use super::BalanceReport;
use crate::limits::{Limits, gap_notes};
use crate::markup::Escaped;

/// With more members, a column shows the largest figure of several.
const MOST_COLUMNS: usize = 512;
const LABEL_LETTERS: usize = 40;
const LEFT: f64 = 320.0;
const NAMES_END: f64 = LEFT - 10.0;
const GRID_WIDTH: f64 = 820.0;
const ROW_HEIGHT: f64 = 20.0;
const LINE_HEIGHT: f64 = 19.0;
const PAPER: [f64; 3] = [246.0, 244.0, 240.0];
/// Red and blue can be told apart with any common colour blindness.
const WORK: [f64; 3] = [190.0, 40.0, 20.0];
const WAITING: [f64; 3] = [30.0, 90.0, 170.0];
const COLOURS: &str =
    "Red is computation. Blue is MPI, the OpenMP runtime or the system, which is mostly waiting.";

fn colour(strongest: [f64; 3], strength: f64) -> String {
    let [red, green, blue] =
        [0, 1, 2].map(|at| (PAPER[at] + (strongest[at] - PAPER[at]) * strength) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

struct Grid<'a> {
    report: &'a BalanceReport<'a>,
    /// The period of the darkest cell.
    largest: f64,
    /// The members in a column.
    span: usize,
    column_width: f64,
}

impl BalanceReport<'_> {
    /// An SVG with a row for each function and a column for each member.
    pub fn write_heat_map(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.heat_rows();
        let members = self.balance.members.len();
        let span = members.div_ceil(MOST_COLUMNS).max(1);
        let grid = Grid {
            report: self,
            largest: rows.iter().map(|(function, _)| function.own.max).fold(1.0, f64::max),
            span,
            column_width: (GRID_WIDTH / members.div_ceil(span).max(1) as f64).min(64.0),
        };
        let captions = grid.captions();
        let top = 66.0 + LINE_HEIGHT * (captions.len() + 1) as f64;
        let width = LEFT + GRID_WIDTH + 20.0;
        let height = top + ROW_HEIGHT * rows.len() as f64 + 20.0;
        let noun = self.noun();
        writeln!(
            out,
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="system-ui,sans-serif" font-size="12" fill="#22252a">
<rect width="100%" height="100%" fill="#fdfcfa"/>
<text x="16" y="30" font-size="18" font-weight="600">Functions by {noun}</text>"##
        )?;
        for (line, caption) in captions.iter().enumerate() {
            let y = 54.0 + LINE_HEIGHT * line as f64;
            writeln!(out, r#"<text x="16" y="{y}">{}</text>"#, Escaped(caption))?;
        }
        grid.write_labels(top - 7.0, out)?;
        for (row, (function, periods)) in rows.iter().enumerate() {
            grid.write_row(function, periods, top + ROW_HEIGHT * row as f64, out)?;
        }
        writeln!(out, "</svg>")
    }
}

impl Grid<'_> {
    fn captions(&self) -> Vec<String> {
        let Self { report, span, .. } = *self;
        let event = &report.profile.events[report.balance.event].name;
        let noun = report.noun();
        let darkest = report.amount(self.largest);
        let mut lines = vec![
            format!("{event} in each function itself. The darkest cell is {darkest}."),
            COLOURS.into(),
        ];
        lines.extend((span > 1).then(|| format!("A column shows the largest of {span} {noun}s.")));
        lines.extend(gap_notes(&report.profile.job));
        lines.extend(report.left_out_note());
        lines.extend(report.no_verdict());
        lines.extend(Limits::new(&report.profile.quality, Vec::new()).figures);
        lines
    }

    fn x(&self, column: usize) -> f64 {
        LEFT + self.column_width * column as f64
    }

    fn write_labels(&self, y: f64, out: &mut impl Write) -> io::Result<()> {
        let x = NAMES_END;
        let noun = self.report.noun();
        writeln!(
            out,
            r#"<text x="{x}" y="{y}" text-anchor="end" font-weight="600">{noun}</text>"#
        )?;
        let stride = ((50.0 / self.column_width).ceil() as usize).next_power_of_two();
        let firsts = self.report.balance.members.iter().step_by(self.span);
        for (column, member) in firsts.enumerate().step_by(stride) {
            let x = self.x(column) + self.column_width / 2.0;
            let label = self.report.label(member);
            writeln!(out, r#"<text x="{x:.2}" y="{y}" text-anchor="middle">{label}</text>"#)?;
        }
        Ok(())
    }

    fn write_row(
        &self,
        function: &FunctionSpread,
        periods: &[f64],
        y: f64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let Self { report, span, column_width, .. } = *self;
        let name = report.names(function).0;
        let base = y + 14.0;
        let end = name.char_indices().nth(LABEL_LETTERS);
        let cut = end.map_or(name.into(), |(end, _)| format!("{}…", &name[..end]));
        let name = Escaped(name);
        let cut = Escaped(&cut);
        writeln!(
            out,
            r#"<text x="{NAMES_END}" y="{base}" text-anchor="end"><title>{name}</title>{cut}</text>"#
        )?;
        let strongest = if function.activity == Activity::Computation { WORK } else { WAITING };
        let width = if column_width > 6.0 { column_width - 1.0 } else { column_width };
        let cells: Vec<_> = report.balance.members.iter().zip(periods).collect();
        let largest =
            cells.chunks(span).filter_map(|it| it.iter().max_by(|a, b| a.1.total_cmp(b.1)));
        for (column, &(member, &period)) in largest.enumerate() {
            writeln!(
                out,
                r#"<rect x="{:.2}" y="{y}" width="{width:.2}" height="{}" fill="{}"><title>{} {} ({}): {} in {cut}</title></rect>"#,
                self.x(column),
                ROW_HEIGHT - 1.0,
                colour(strongest, period / self.largest),
                report.noun(),
                report.label(member),
                Escaped(&member.place),
                report.amount(period),
            )?;
        }
        Ok(())
    }
}
