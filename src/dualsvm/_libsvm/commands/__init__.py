"""The commands dualsvm-train, dualsvm-predict and dualsvm-scale."""
