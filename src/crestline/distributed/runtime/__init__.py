"""Task submission, message exchange and chunked input, independent of clustering."""
