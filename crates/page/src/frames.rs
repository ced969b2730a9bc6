//! The names that stacks are made of, numbered.

use foldhash::HashMap;
use serde_json::{Value, json};
use tison_profile::{
    Code, INFERRED, LocationId, ModuleKind, StateGroup, Symbol, Table, ThreadState,
};

/// As in `report`, a function's inlined copies are one frame and its symbol another. As in a flame
/// graph, the addresses of a module that have no name are one frame.
pub(crate) struct Frames<'a> {
    code: &'a Code,
    symbols: Vec<Symbol>,
    numbers: HashMap<Symbol, u32>,
    /// Empty until asked for, so that no name is in the page without a sample.
    located: Table<LocationId, Vec<u32>>,
}

impl<'a> Frames<'a> {
    pub fn new(code: &'a Code) -> Self {
        let located = code.locations.iter().map(|_| Vec::new()).collect();
        Self { code, symbols: Vec::new(), numbers: HashMap::default(), located }
    }

    pub fn number(&mut self, symbol: Symbol) -> u32 {
        *self.numbers.entry(symbol).or_insert_with(|| {
            self.symbols.push(symbol);
            self.symbols.len() as u32 - 1
        })
    }

    /// A location's symbol, and then the functions inlined there.
    pub fn at(&mut self, id: LocationId) -> &[u32] {
        if self.located[id].is_empty() {
            let location = &self.code.locations[id];
            let symbol =
                location.symbol().map_or(Symbol::Unnamed(location.module, 0), Symbol::Called);
            let inlined =
                location.frames.iter().rev().skip(1).map(|it| Symbol::Inlined(it.function));
            self.located[id] =
                [symbol].into_iter().chain(inlined).map(|it| self.number(it)).collect();
        }
        &self.located[id]
    }

    pub fn describe(&self) -> Value {
        self.symbols.iter().map(|&symbol| describe(self.code, symbol)).collect()
    }
}

fn describe(code: &Code, symbol: Symbol) -> Value {
    let module = &code.modules[symbol.module(code)];
    let name = match symbol.function() {
        Some(function) => code.functions[function].name.clone(),
        None if module.name.starts_with('[') => module.name.clone(),
        None => format!("[{}]", module.name),
    };
    let kind = match (symbol, module.kind) {
        _ if name.ends_with(INFERRED) => "inferred",
        (Symbol::Inlined(_), _) => "inlined",
        (_, ModuleKind::Application) => "application",
        (_, ModuleKind::Library) => "library",
        (_, ModuleKind::Kernel) => "kernel",
        (_, ModuleKind::Jit) => "jit",
        (_, ModuleKind::Interpreted) => "python",
        (_, ModuleKind::State) => match ThreadState::of_frame(&name).map(|it| it.0.group()) {
            Some(StateGroup::Kernel) => "kernel",
            Some(StateGroup::Ready) => "ready",
            Some(StateGroup::InputOutput) => "io",
            Some(StateGroup::Lock) => "lock",
            Some(StateGroup::Sleep) => "sleep",
            Some(StateGroup::Unknown) | None => "unknown",
        },
        (_, ModuleKind::Unknown | ModuleKind::Marker) => "unknown",
    };
    let module = if module.kind.is_note() { "" } else { &module.name };
    json!({"name": name, "module": module, "kind": kind})
}
