"""Whether a model uses what it knows: its behavior at a blank, and the effect of changing one word's vector."""
