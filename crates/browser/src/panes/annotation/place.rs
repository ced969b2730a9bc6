//! Finding a function's code, and finding it again in the next snapshot.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tison_profile::{Body, Code, FunctionId, Module, ModuleId, ModuleKind, NoCode, Piece};

use crate::data::{Data, Target};

/// One piece of code, by name and by its bytes.
#[derive(Clone)]
pub struct Place {
    module: Module,
    /// In the profile where it was found. Builds without a build-id look alike.
    module_id: ModuleId,
    start: u64,
    pub body: Body,
}

impl Place {
    pub fn new(code: &Code, module: ModuleId, start: u64, name: &str) -> Result<Self, String> {
        let explain = |why: NoCode| format!("Cannot annotate {name}: {why}");
        let body = code.body(module, start, name).map_err(explain)?;
        Ok(Self { module: code.modules[module].clone(), module_id: module, start, body })
    }

    pub fn of(code: &Code, piece: Piece) -> Result<Self, String> {
        Self::new(code, piece.module, piece.start, &code.functions[piece.function].name)
    }

    pub fn target(&self) -> Target {
        let function = Some(self.body.name.clone());
        Target { module: self.module.name.clone(), function, is_inlined: false }
    }

    /// `None` if the profile no longer has this code.
    pub fn piece(&self, code: &Code) -> Option<Piece> {
        let alike = code.modules.iter().filter(|it| *it.1 == self.module).map(|it| it.0);
        let mut alike = Vec::from_iter(alike);
        alike.sort_by_key(|&id| id != self.module_id);
        let is_certain = !self.module.build_id.is_empty() || self.module.kind == ModuleKind::Kernel;
        let has_it = |&id: &ModuleId| {
            let body = || code.body(id, self.start, &self.body.name);
            is_certain || body().is_ok_and(|body| body.bytes == self.body.bytes)
        };
        let module = alike.into_iter().find(has_it)?;
        let mut pieces = code.locations.iter().filter_map(|(id, _)| code.piece_of(id));
        // Code that was reached by a call may be in no stack, and so have no function.
        let unsampled = Piece { module, function: FunctionId(u32::MAX), start: self.start };
        Some(pieces.find(|it| (it.module, it.start) == (module, self.start)).unwrap_or(unsampled))
    }
}

/// The code that is, or has inlined, one of `functions`; that with most of their samples first.
pub fn holding(data: &Data, functions: &[FunctionId], is_inlined: bool) -> Vec<Piece> {
    let code = &data.profile.code;
    let mut periods = vec![0_u64; code.locations.len()];
    for row in data.profile.rows.iter().filter(|row| Some(row.event) == data.event) {
        let period = &mut periods[usize::from(row.leaf)];
        *period = period.saturating_add(row.weight.period);
    }
    let mut pieces = BTreeMap::<Piece, u128>::new();
    for (id, location) in code.locations.iter() {
        let (inlined, own) = location.frames.split_at(location.frames.len().saturating_sub(1));
        let frames = if is_inlined { inlined } else { own };
        let holds_one = frames.iter().any(|it| functions.contains(&it.function));
        if let Some(piece) = code.piece_of(id).filter(|_| holds_one) {
            *pieces.entry(piece).or_default() += u128::from(periods[usize::from(id)]);
        }
    }
    let mut pieces = Vec::from_iter(pieces);
    pieces.sort_by_key(|it| Reverse(it.1));
    pieces.into_iter().map(|it| it.0).collect()
}

/// Overloads, static functions and builds can share a name. Some views do not tell what is inlined.
pub fn pieces_of(data: &Data, target: &Target) -> Vec<Piece> {
    let functions = data.functions(target);
    let pieces = holding(data, &functions, target.is_inlined);
    if pieces.is_empty() { holding(data, &functions, !target.is_inlined) } else { pieces }
}
