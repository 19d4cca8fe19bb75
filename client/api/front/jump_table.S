// One entry point for each symbol in DSCUDA_SYMBOL_LIST, laid out as a PLT is: a jump through a slot
// that at first leads to the binder. Arguments pass untouched, so no signature is needed.
#ifndef __x86_64__
#error "The DS-CUDA client runs on x86-64 only"
#endif

        .section .data.slots, "aw"
        .balign 8
        .globl dscuda_slots
        .hidden dscuda_slots
dscuda_slots:

        .set next_index, 0
        .macro entry_point name
        .balign 16
        .globl \name
        .type \name, @function
\name:
        jmp *2f(%rip)
1:      .byte 0x68  // push imm32: the short form would make entries differ in size
        .long next_index
        .cfi_adjust_cfa_offset 8
        jmp bind_and_jump
        .cfi_adjust_cfa_offset -8
        .size \name, . - \name
        .pushsection .data.slots
2:      .quad 1b
        .popsection
        .set next_index, next_index + 1
        .endm

        .text
        .balign 16
        .globl dscuda_entry_points
        .hidden dscuda_entry_points
dscuda_entry_points:
        .cfi_startproc
#define DSCUDA_SYMBOL(name) entry_point name
#include DSCUDA_SYMBOL_LIST
        .cfi_endproc

// Entered with the index above the return address, which leaves the stack aligned.
        .balign 16
        .type bind_and_jump, @function
bind_and_jump:
        .cfi_startproc
        .cfi_adjust_cfa_offset 8
        sub $176, %rsp
        .cfi_adjust_cfa_offset 176
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7
        movups %xmm\n, 16 * \n(%rsp)
        .endr
        mov %rdi, 128(%rsp)
        mov %rsi, 136(%rsp)
        mov %rdx, 144(%rsp)
        mov %rcx, 152(%rsp)
        mov %r8, 160(%rsp)
        mov %r9, 168(%rsp)
        mov 176(%rsp), %rdi
        call dscuda_bind
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7
        movups 16 * \n(%rsp), %xmm\n
        .endr
        mov 128(%rsp), %rdi
        mov 136(%rsp), %rsi
        mov 144(%rsp), %rdx
        mov 152(%rsp), %rcx
        mov 160(%rsp), %r8
        mov 168(%rsp), %r9
        add $184, %rsp
        .cfi_adjust_cfa_offset -184
        jmp *%rax
        .cfi_endproc
        .size bind_and_jump, . - bind_and_jump

        .section .note.GNU-stack, "", @progbits
