"""Operations that are written in the kernel language, and compiled like any helper."""
