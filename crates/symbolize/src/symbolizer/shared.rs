//! Code that several functions share gets the name of the one that its caller called.

use std::sync::Arc;

use tison_profile::{Frame, Location, LocationId, Row, Sums};

use super::Symbolizer;

impl Symbolizer {
    /// Renames the frames of a named `stack`, which is leaf first. The sample's `leaf` follows.
    pub fn resolve_shared_code(&mut self, leaf: &mut LocationId, stack: &mut [LocationId]) {
        if self.shared_callees.is_empty() {
            return;
        }
        let innermost = stack.first().copied();
        for index in 1..stack.len() {
            if let Some(renamed) = self.as_called_by(stack[index - 1], stack[index]) {
                stack[index - 1] = renamed;
            }
        }
        if innermost == Some(*leaf) {
            *leaf = stack[0];
        }
    }

    /// The same for every row.
    pub fn resolve_shared_code_in(&mut self, sums: Sums) -> Sums {
        if self.shared_callees.is_empty() {
            return sums;
        }
        let (stacks, rows) = sums.finish();
        let mut resolved = Sums::default();
        for row in rows {
            let mut leaf = row.leaf;
            let mut stack = stacks.get(row.stack).to_vec();
            self.resolve_shared_code(&mut leaf, &mut stack);
            let stack = resolved.stack(&stack);
            resolved.add(Row { leaf, stack, ..row });
        }
        resolved
    }

    fn as_called_by(&mut self, id: LocationId, caller: LocationId) -> Option<LocationId> {
        let callee = self.shared_callees.get(&caller)?;
        let location = &self.code.locations[id];
        // After a tail call, the frame is in other code.
        let start = location.offset.wrapping_sub(location.symbol_offset);
        if location.module != self.code.locations[caller].module || start != callee.start.0 {
            return None;
        }
        let key = (id, Arc::clone(&callee.name));
        if let Some(&known) = self.renamed.get(&key) {
            return Some(known);
        }
        let location = location.clone();
        let function = self.function(location.module, Arc::clone(&key.1));
        let frames = vec![Frame { function, file: None, line: 0 }];
        let renamed = self.code.locations.push(Location { frames, ..location });
        self.renamed.insert(key, renamed);
        Some(renamed)
    }
}
