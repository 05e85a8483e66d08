"""One solve across the ranks of an MPI communicator. A process on its own is a team of one, and needs no MPI."""
