//! The engine's memory limit. QuickJS's own would throw an error that a script can catch, and often
//! leaves no room to say where it happened.

use std::ptr::null_mut;

use rquickjs::allocator::{Allocator, RustAllocator};

/// Allowed past the limit once it has been hit, for the error and its stack.
const RESERVE: usize = 1 << 20;

pub struct LimitedAllocator<F> {
    used: usize,
    limit: usize,
    /// Called at the first refusal.
    on_limit: Option<F>,
}

impl<F: FnOnce()> LimitedAllocator<F> {
    pub fn new(limit: usize, on_limit: F) -> Self {
        Self { used: 0, limit, on_limit: Some(on_limit) }
    }

    /// Replaces `old` bytes by `new` ones, if the limit allows.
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
