//! The flags that say what to make of an Intel PT trace.

use tison_load::itrace::{self, ANY_STACK};
use tison_replay::{Period, Synthesis};

const DEFAULT_STACK: usize = 16;

/// What every reading command takes.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Intel PT traces")]
pub struct TraceArgs {
    /// What to make of a trace [default: cew for script; otherwise every instruction, with stacks]
    ///
    /// i: instructions, with a period in i (instructions), t (ticks), ms, us or ns, as in i1000i;
    /// b: branches; c: calls; r: returns; w: PTWRITE; e: gaps; g: stacks, with a size, as in g32
    #[arg(long, value_name = "LETTERS", num_args = 0..=1, require_equals = true)]
    #[arg(value_parser = itrace::parse, overrides_with = "no_itrace")]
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
