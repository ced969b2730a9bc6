//! The flags that say what to make of an Intel PT trace.

use tison_replay::{Period, Synthesis};

const DEFAULT_PERIOD: Period = Period::Nanoseconds(100_000);
const DEFAULT_STACK: usize = 16;
/// Stands for a `g` without a size, until the command is known.
const ANY_STACK: usize = usize::MAX;
/// What perf's other letters ask for.
const LACKING: [(char, &str); 20] = [
    ('x', "transactions"),
    ('p', "power events"),
    ('y', "cycles events"),
    ('I', "interrupt events"),
    ('d', "a debug log"),
    ('G', "stacks for recorded samples"),
    ('l', "branch records"),
    ('L', "branch records for recorded samples"),
    ('s', "skipping the first events"),
    ('q', "quick decoding"),
    ('A', "approximate IPC"),
    ('Z', "ignoring time"),
    ('T', "trace time as kernel time"),
    ('f', "first-level cache events"),
    ('m', "last-level cache events"),
    ('M', "memory events"),
    ('t', "TLB events"),
    ('a', "remote access events"),
    ('+', "flags for errors"),
    ('-', "flags for errors"),
];

/// What every reading command takes.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Intel PT traces")]
pub struct TraceArgs {
    /// What to make of a trace [default: cew for script; otherwise every instruction, with stacks]
    ///
    /// i: instructions, with a period in i (instructions), t (ticks), ms, us or ns, as in i1000i;
    /// b: branches; c: calls; r: returns; w: PTWRITE; e: gaps; g: stacks, with a size, as in g32
    #[arg(long, value_name = "LETTERS", num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = parse, overrides_with = "no_itrace")]
    #[expect(clippy::option_option, reason = "clap's way to say that the value is optional")]
    itrace: Option<Option<Synthesis>>,

    /// Read only the samples, and not the trace
    #[arg(long)]
    no_itrace: bool,
}

impl TraceArgs {
    pub fn is_given(&self) -> bool {
        self.itrace.is_some()
    }

    fn chosen_or(&self, default: Synthesis) -> Option<Synthesis> {
        let chosen = self.itrace.flatten().unwrap_or(default);
        // With `o` alone, perf makes nothing of the trace either.
        (!self.no_itrace && chosen != Synthesis::default()).then_some(chosen)
    }

    pub fn for_profile(&self) -> Option<Synthesis> {
        self.chosen_or(Synthesis::exact())
    }

    /// For a view with a place for each sample, which cannot hold each instruction.
    pub fn prefer_samples(&mut self) {
        let instructions = Some(Period::Instructions(1000));
        self.itrace
            .get_or_insert_default()
            .get_or_insert(Synthesis { instructions, ..Synthesis::exact() });
    }
}

/// The views of `script`, each of which chooses events and fields.
#[derive(clap::Args)]
#[command(next_help_heading = "Intel PT traces")]
pub struct ViewArgs {
    /// Print every instruction, as bytes (raw) or disassembled (disasm)
    #[arg(long, value_name = "FORM", num_args = 0..=1, require_equals = true, ignore_case = true)]
    #[arg(default_missing_value = "raw", conflicts_with_all = ["call_trace", "call_ret_trace", "no_itrace"])]
    insn_trace: Option<Form>,

    /// Disassemble the instructions that would be printed as bytes. xed is not needed
    #[arg(long)]
    xed: bool,

    /// Print every call, indented by its depth
    #[arg(long, conflicts_with_all = ["call_ret_trace", "no_itrace"])]
    pub call_trace: bool,

    /// Print every call and return, indented by its depth
    #[arg(long, conflicts_with = "no_itrace")]
    call_ret_trace: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Raw,
    Disasm,
}

impl ViewArgs {
    pub fn is_chosen(&self) -> bool {
        self.insn_trace.is_some() || self.call_trace || self.call_ret_trace
    }

    /// The view's changes to the fields, and then the user's.
    pub fn fields(&self, given: &[String]) -> Vec<String> {
        let own = match self.insn_trace {
            Some(Form::Raw) => Some("+insn,-event,-period"),
            Some(Form::Disasm) => Some("+disasm,-event,-period"),
            None if self.call_trace => Some("-ip,-addr,-event,-period,+callindent"),
            None if self.call_ret_trace => Some("-ip,-addr,-event,-period,+callindent,+flags"),
            None => None,
        };
        let disassemble = |field: &str| match field.strip_suffix("insn") {
            Some(start) if self.xed => format!("{start}disasm"),
            _ => field.into(),
        };
        let lists = own.into_iter().chain(given.iter().map(String::as_str));
        lists.map(|list| list.split(',').map(disassemble).collect::<Vec<_>>().join(",")).collect()
    }

    pub fn synthesis(&self, trace: &TraceArgs) -> Option<Synthesis> {
        let gaps = Synthesis { gaps: true, ..Synthesis::default() };
        let own = match self.insn_trace {
            Some(_) => Synthesis { instructions: Some(Period::Instructions(1)), ..gaps },
            None => Synthesis { calls: true, returns: self.call_ret_trace, ptwrites: true, ..gaps },
        };
        let mut chosen = trace.chosen_or(own)?;
        // --itrace may change a view's own events, but not leave it without any.
        if self.insn_trace.is_some() {
            chosen.instructions = chosen.instructions.or(own.instructions);
        } else if self.is_chosen() && !(chosen.calls || chosen.returns) {
            chosen = Synthesis { calls: true, returns: own.returns, instructions: None, ..chosen };
        }
        let stacks = chosen.stacks.map(|size| if size == ANY_STACK { DEFAULT_STACK } else { size });
        Some(Synthesis { stacks, ..chosen })
    }
}

fn parse(mut text: &str) -> Result<Synthesis, String> {
    let (mut synthesis, mut has_branches) = (Synthesis::default(), false);
    while let Some(letter) = text.chars().next() {
        text = &text[letter.len_utf8()..];
        match letter {
            'i' => synthesis.instructions = Some(period(&mut text)?),
            'b' => has_branches = true,
            'c' => synthesis.calls = true,
            'r' => synthesis.returns = true,
            'w' => synthesis.ptwrites = true,
            'e' => synthesis.gaps = true,
            'g' => match number(&mut text)? {
                Some(0) => return Err("a stack has at least 1 frame".into()),
                size => synthesis.stacks = Some(size.map_or(ANY_STACK, |size| size as usize)),
            },
            'o' | ' ' | ',' => {}
            _ => {
                let lacking = LACKING.iter().find(|&&(known, _)| known == letter);
                let problem = match lacking {
                    Some((_, what)) => format!("tison does not have perf's `{letter}`, for {what}"),
                    None => format!("`{}` means nothing here", letter.escape_debug()),
                };
                return Err(format!("{problem}; the letters are i, b, c, r, w, e and g"));
            }
        }
    }
    // As in perf, `c` and `r` narrow `b` down.
    if has_branches && !synthesis.calls && !synthesis.returns {
        (synthesis.calls, synthesis.returns, synthesis.jumps) = (true, true, true);
    }
    Ok(synthesis)
}

fn number(text: &mut &str) -> Result<Option<u64>, String> {
    let rest = text.trim_start_matches([' ', ',']);
    let digits;
    (digits, *text) =
        rest.split_at(rest.find(|it: char| !it.is_ascii_digit()).unwrap_or(rest.len()));
    let parse = || digits.parse().map_err(|_| format!("{digits} is too large"));
    (!digits.is_empty()).then(parse).transpose()
}

fn period(text: &mut &str) -> Result<Period, String> {
    let Some(count) = number(text)? else { return Ok(DEFAULT_PERIOD) };
    let units = [
        ("i", Period::Instructions(count)),
        ("t", Period::Ticks(count)),
        ("ms", Period::Nanoseconds(count.saturating_mul(1_000_000))),
        ("us", Period::Nanoseconds(count.saturating_mul(1000))),
        ("ns", Period::Nanoseconds(count)),
    ];
    let rest = text.trim_start_matches([' ', ',']);
    let found =
        units.into_iter().find_map(|(unit, period)| Some((rest.strip_prefix(unit)?, period)));
    let period;
    (*text, period) = found.unwrap_or((rest, Period::Nanoseconds(count)));
    Ok(period)
}
