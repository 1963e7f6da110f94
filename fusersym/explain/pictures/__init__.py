"""Pictures of transforms, threads and banks."""
