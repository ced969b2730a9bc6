//! The arguments of a `print fmt`: C expressions over a tracepoint's fields.

use super::field::{Field, Integer};
use super::token::Token;

/// Bounds the recursion of parsing and of evaluation.
const DEEPEST: usize = 100;
/// From the loosest binding to the tightest.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
/// Kernels before 4.1 left these names in their formats.
const OLD_ENUMS: [&str; 2] = [
    "HI_SOFTIRQ TIMER_SOFTIRQ NET_TX_SOFTIRQ NET_RX_SOFTIRQ BLOCK_SOFTIRQ BLOCK_IOPOLL_SOFTIRQ \
     TASKLET_SOFTIRQ SCHED_SOFTIRQ HRTIMER_SOFTIRQ RCU_SOFTIRQ",
    "false true",
];

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Number(u64),
    /// A name that only the kernel knows. It counts as 0, as in perf, and is left out of tables.
    Unresolved,
    Text(String),
    /// An index into the tracepoint's fields.
    Field(usize),
    Element(usize, Box<Self>),
    Cast(Integer, Box<Self>),
    Binary(&'static str, Box<[Self; 2]>),
    Choice(Box<[Self; 3]>),
    /// `__print_flags` when there is a separator, else `__print_symbolic`.
    Names {
        value: Box<Self>,
        separator: Option<String>,
        table: Vec<(u64, String)>,
    },
    Call(Helper, Vec<Self>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Helper {
    Length,
    Hex { separator: &'static str },
    Array,
    DynamicArray,
    Bitmask,
    CpuList,
}

/// C's operator on 64 unsigned bits. `None` for a division by zero.
pub(super) fn apply(operator: &str, left: u64, right: u64) -> Option<u64> {
    let shift = u32::try_from(right).unwrap_or(u32::MAX);
    Some(match operator {
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<" => (left < right).into(),
        "<=" => (left <= right).into(),
        ">" => (left > right).into(),
        ">=" => (left >= right).into(),
        "<<" => left.unbounded_shl(shift),
        ">>" => left.unbounded_shr(shift),
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        _ => left.checked_rem(right)?,
    })
}

/// Each method gives `None` for what is not in the part of C that it knows. Constants are folded.
pub(super) struct Parser<'a> {
    pub tokens: &'a [Token<'a>],
    pub fields: &'a [Field],
    pub long_size: usize,
}

impl<'a> Parser<'a> {
    /// Expressions, each after a comma, up to the end.
    pub fn arguments(mut self) -> Option<Vec<Expression>> {
        let arguments = self.more_arguments(0)?;
        self.tokens.is_empty().then_some(arguments)
    }

    fn more_arguments(&mut self, depth: usize) -> Option<Vec<Expression>> {
        let mut arguments = Vec::new();
        while self.eat(",").is_some() {
            arguments.push(self.expression(depth)?);
        }
        Some(arguments)
    }

    fn next(&mut self) -> Option<&'a Token<'a>> {
        self.tokens.split_off_first()
    }

    fn eat(&mut self, sign: &str) -> Option<()> {
        (self.tokens.first() == Some(&Token::Sign(sign))).then(|| self.tokens = &self.tokens[1..])
    }

    fn expression(&mut self, depth: usize) -> Option<Expression> {
        let condition = self.binary(0, depth)?;
        if self.eat("?").is_none() {
            return Some(condition);
        }
        let then = self.enclosed(":", depth)?;
        let otherwise = self.expression(depth + 1)?;
        Some(match condition {
            Expression::Number(0) => otherwise,
            Expression::Number(_) => then,
            _ => Expression::Choice(Box::new([condition, then, otherwise])),
        })
    }

    fn enclosed(&mut self, closer: &str, depth: usize) -> Option<Expression> {
        let inner = self.expression(depth + 1)?;
        self.eat(closer).map(|()| inner)
    }

    fn binary(&mut self, loosest: usize, mut depth: usize) -> Option<Expression> {
        let mut left = self.unary(depth)?;
        loop {
            let mut candidates = (loosest..OPERATORS.len())
                .flat_map(|level| OPERATORS[level].iter().map(move |&operator| (level, operator)));
            let Some((level, operator)) = candidates.find(|(_, sign)| self.eat(sign).is_some())
            else {
                return Some(left);
            };
            left = combine(operator, left, self.binary(level + 1, depth + 1)?)?;
            depth += usize::from(!matches!(left, Expression::Number(_)));
        }
    }

    fn unary(&mut self, depth: usize) -> Option<Expression> {
        let depth = Some(depth + 1).filter(|&depth| depth < DEEPEST)?;
        let operand = match self.next()? {
            Token::Number(value) => Expression::Number(*value),
            Token::Text(text) => Expression::Text(text.clone()),
            Token::Sign("-") => combine("-", Expression::Number(0), self.unary(depth)?)?,
            Token::Sign("~") => combine("^", Expression::Number(!0), self.unary(depth)?)?,
            Token::Sign("!") => combine("==", Expression::Number(0), self.unary(depth)?)?,
            // A field stands for its own address.
            Token::Sign("+" | "&") => self.unary(depth)?,
            Token::Sign("(") => self.parenthesized(depth)?,
            Token::Sign(_) => return None,
            Token::Name("REC") => self.eat("->").and_then(|()| self.field())?,
            Token::Name(name) if self.eat("(").is_some() => self.call(name, depth)?,
            Token::Name(name) => {
                let mut values = OLD_ENUMS.iter().flat_map(|names| names.split(' ').zip(0..));
                let known = values.find(|(known, _)| known == name);
                known.map_or(Expression::Unresolved, |(_, value)| Expression::Number(value))
            }
        };
        match operand {
            Expression::Field(field) if self.eat("[").is_some() => {
                Some(Expression::Element(field, Box::new(self.enclosed("]", depth)?)))
            }
            _ => Some(operand),
        }
    }

    fn field(&mut self) -> Option<Expression> {
        let Token::Name(name) = self.next()? else { return None };
        self.fields.iter().position(|field| field.name == *name).map(Expression::Field)
    }

    /// The words of a type up to a closing parenthesis, and the tokens after that.
    fn type_name(&self) -> Option<(String, &'a [Token<'a>])> {
        let word = |token: &'a Token| match token {
            Token::Name(word) | Token::Sign(word @ "*") => Some(*word),
            _ => None,
        };
        let words: Vec<&str> = self.tokens.iter().map_while(word).collect();
        let rest = self.tokens[words.len()..].strip_prefix(&[Token::Sign(")")])?;
        Some((words.join(" "), rest))
    }

    /// What follows an opening parenthesis: a cast and its operand, or an expression.
    fn parenthesized(&mut self, depth: usize) -> Option<Expression> {
        let Some((name, rest)) = self.type_name() else { return self.enclosed(")", depth) };
        let integer = Integer::named(&name, self.long_size);
        match rest.first() {
            Some(Token::Sign("->")) if name == "REC" => {
                self.tokens = &rest[1..];
                return self.field();
            }
            Some(Token::Sign("(" | "~" | "!")) => {}
            Some(Token::Sign(_)) | None if integer.is_none() => return self.enclosed(")", depth),
            _ => {}
        }
        self.tokens = rest;
        Some(match (integer.filter(|_| !name.contains('*')), self.unary(depth)?) {
            (Some(integer), Expression::Number(value)) => {
                Expression::Number(integer.convert(value))
            }
            (Some(integer), operand) => Expression::Cast(integer, Box::new(operand)),
            (None, operand) => operand,
        })
    }

    /// What follows a function's opening parenthesis.
    fn call(&mut self, name: &str, depth: usize) -> Option<Expression> {
        // The `__rel_loc` forms differ only in the field, which knows its own shape.
        let name = name.replace("__get_rel_", "__get_");
        let on_field =
            |parser: &mut Self, helper| Some(Expression::Call(helper, vec![parser.field()?]));
        let on_values = |parser: &mut Self, helper| {
            let first = match helper {
                Helper::DynamicArray => parser.field()?,
                _ => parser.expression(depth)?,
            };
            Some(Expression::Call(helper, [vec![first], parser.more_arguments(depth)?].concat()))
        };
        let call = match name.as_str() {
            "sizeof" => return self.size_of(depth),
            "__get_str" | "__get_dynamic_array" | "__get_sockaddr" => self.field()?,
            "__get_dynamic_array_len" => on_field(self, Helper::Length)?,
            "__get_bitmask" => on_field(self, Helper::Bitmask)?,
            "__get_cpumask" => on_field(self, Helper::CpuList)?,
            "__print_hex" => on_values(self, Helper::Hex { separator: " " })?,
            "__print_hex_str" => on_values(self, Helper::Hex { separator: "" })?,
            "__print_array" => on_values(self, Helper::Array)?,
            "__print_dynamic_array" => on_values(self, Helper::DynamicArray)?,
            "__print_flags" | "__print_flags_u64" => self.names(true, depth)?,
            "__print_symbolic" | "__print_symbolic_u64" => self.names(false, depth)?,
            "__builtin_expect" => {
                let value = self.enclosed(",", depth)?;
                self.expression(depth).map(|_expected| value)?
            }
            _ => return None,
        };
        self.eat(")").map(|()| call)
    }

    fn size_of(&mut self, depth: usize) -> Option<Expression> {
        if let Some((name, rest)) = self.type_name() {
            self.tokens = rest;
            return Some(Expression::Number(Integer::named(&name, self.long_size)?.size as u64));
        }
        Some(Expression::Call(Helper::Length, vec![self.enclosed(")", depth)?]))
    }

    fn names(&mut self, are_flags: bool, depth: usize) -> Option<Expression> {
        let value = Box::new(self.expression(depth)?);
        let mut separator = None;
        if are_flags {
            self.eat(",")?;
            let Token::Text(text) = self.next()? else { return None };
            separator = Some(text.clone());
        }
        let mut table = Vec::new();
        while self.eat(",").is_some() && self.eat("{").is_some() {
            if self.eat("}").is_some() {
                continue;
            }
            let entry = (self.enclosed(",", depth)?, self.enclosed("}", depth)?);
            if let (Expression::Number(value), Expression::Text(name)) = entry {
                table.push((value, name));
            }
        }
        Some(Expression::Names { value, separator, table })
    }
}

fn combine(operator: &'static str, left: Expression, right: Expression) -> Option<Expression> {
    Some(match (&left, &right) {
        (Expression::Number(left), Expression::Number(right)) => {
            Expression::Number(apply(operator, *left, *right)?)
        }
        _ => Expression::Binary(operator, Box::new([left, right])),
    })
}
