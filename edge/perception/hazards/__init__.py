"""Detection and tracking of people, animals and vehicles."""
