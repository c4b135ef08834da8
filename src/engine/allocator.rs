//! An allocator that enforces the engine's memory limit. QuickJS's own limit would throw an error
//! that a script can catch, and often leaves no room to say where it happened.

use std::ptr::null_mut;

use rquickjs::allocator::{Allocator, RustAllocator};

/// Once the limit has been hit, this much more is allowed, so that the error and its stack can be
/// built.
const RESERVE: usize = 1 << 20;

pub struct LimitedAllocator<F> {
    used: usize,
    limit: usize,
    /// A function that is called when the first allocation is refused.
    on_limit: Option<F>,
}

impl<F: FnOnce()> LimitedAllocator<F> {
    pub fn new(limit: usize, on_limit: F) -> Self {
        Self { used: 0, limit, on_limit: Some(on_limit) }
    }

    /// Calls `allocate` to replace a block of `old` bytes by one of `new` bytes. Returns null if
    /// that would pass the limit.
    fn grant(&mut self, old: usize, new: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        if new > self.limit.saturating_sub(self.used - old) {
            if let Some(on_limit) = self.on_limit.take() {
                self.limit = self.limit.saturating_add(RESERVE);
                on_limit();
            }
            return null_mut();
        }
        let block = allocate();
        if !block.is_null() {
            // SAFETY: `RustAllocator` has just made this block.
            self.used = self.used - old + unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: every block comes from `RustAllocator`, and goes back to it.
unsafe impl<F: FnOnce()> Allocator for LimitedAllocator<F> {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.grant(0, size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.grant(0, count.saturating_mul(size), || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller promises that the block is this allocator's.
        unsafe {
            self.used -= Self::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        // SAFETY: the caller promises that the block is this allocator's.
        unsafe { self.grant(Self::usable_size(block), size, || RustAllocator.realloc(block, size)) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller promises that the block is this allocator's.
        unsafe { RustAllocator::usable_size(block) }
    }
}
