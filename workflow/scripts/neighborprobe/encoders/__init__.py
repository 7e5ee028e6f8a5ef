"""Encoders turn sentences into one vector for each probed word."""
