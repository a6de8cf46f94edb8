"""SASRec (Kang and McAuley, 2018): self-attention over a history."""
