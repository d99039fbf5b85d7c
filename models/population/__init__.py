"""Population genetics on arrays: admixture, diversity, relationships, trees and LD."""
