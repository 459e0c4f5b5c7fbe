"""The stages whose distributed algorithm differs from the local one."""
