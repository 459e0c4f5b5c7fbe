"""Kernels over graphs, trees and forests."""
