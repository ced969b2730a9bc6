mod shapes {
    pub trait Area {
        fn area(&self);
    }

    impl Area for [u8; 4] {
        #[inline(always)]
        fn area(&self) {
            unsafe { std::arch::asm!("nop; .globl hot; hot: nop; nop") }
        }
    }

    #[inline(never)]
    pub fn total() {
        [0u8; 4].area();
        std::hint::black_box(1);
    }
}

fn main() {
    shapes::total();
}
