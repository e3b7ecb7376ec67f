# as --32 counter.s -o counter.o && ld -m elf_i386 -Ttext 0x7c00 --oformat binary counter.o -o counter.img
#
# A boot sector that shows whether its memory survives a move. It picks a number at boot and prints
# "NUMBER COUNTER" on the serial port about four times a second, checking 256 KiB of memory before each line. After
# 60 lines (`as --defsym LINES=N` for others) it turns the machine off, so QEMU exits with 0. If the memory is
# wrong it prints "corrupt", and QEMU exits with 3 if it has `-device isa-debug-exit`.

        .ifndef LINES
        .set LINES, 60
        .endif
        .set TICKS, 4                   # of the BIOS's timer, which has 18.2 a second
        .set FIRST_SEGMENT, 0x1000
        .set END_SEGMENT, 0x5000
        .set SERIAL, 0x3f8
        .set SERIAL_STATUS, SERIAL + 5
        .set DEBUG_EXIT, 0x501
        .set POWER, 0x604               # ACPI's control register, where QEMU's BIOS puts it
        .set SCRAMBLE, 2654435761

        .code16
        .globl _start
_start: cli
        xor %ax, %ax
        mov %ax, %ds
        mov %ax, %ss
        mov $0x7c00, %sp
        sti
        rdtsc
        imul $SCRAMBLE, %eax
        mov %eax, number
        call sweep                      # lays the first pattern; what was there means nothing

line:   mov $TICKS, %cx
1:      hlt
        loop 1b
        incl counter
        call sweep
        test %ebp, %ebp
        jnz corrupt
        mov number, %eax
        call decimal
        mov $' ', %al
        call put
        mov counter, %eax
        call decimal
        mov $'\n', %al
        call put
        cmpl $LINES, counter
        jb line

off:    mov $POWER, %dx
        mov $0x2000, %ax
        out %ax, %dx
1:      hlt
        jmp 1b

corrupt:
        mov $complaint, %si
1:      lodsb
        call put
        cmp $'\n', %al
        jne 1b
        mov $DEBUG_EXIT, %dx
        mov $1, %al
        out %al, %dx
        jmp off

# Writes this count's pattern, each word of which is one more than the last count's. %ebp is 0 if that was intact.
sweep:  xor %ebp, %ebp
        mov number, %eax
        add counter, %eax
        mov $FIRST_SEGMENT, %bx
1:      mov %bx, %es
        xor %di, %di
2:      mov %es:(%di), %edx
        inc %edx
        xor %eax, %edx
        or %edx, %ebp
        mov %eax, %es:(%di)
        add $SCRAMBLE, %eax
        add $4, %di
        jnz 2b
        add $0x1000, %bx
        cmp $END_SEGMENT, %bx
        jb 1b
        ret

# Prints %eax.
decimal:
        xor %edx, %edx
        mov $10, %ecx
        div %ecx
        push %dx
        test %eax, %eax
        jz 1f
        call decimal
1:      pop %ax
        add $'0', %al                   # and on into put

# Prints the character in %al.
put:    push %ax
        mov $SERIAL_STATUS, %dx
1:      in %dx, %al
        test $0x20, %al
        jz 1b
        pop %ax
        mov $SERIAL, %dx
        out %al, %dx
        ret

number: .long 0
counter:
        .long 0
complaint:
        .ascii "corrupt\n"

        .org 510
        .word 0xaa55
