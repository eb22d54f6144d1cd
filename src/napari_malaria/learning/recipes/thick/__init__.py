"""How the shipped models for thick films are trained."""
