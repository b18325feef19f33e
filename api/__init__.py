"""bayesieve"""
