module solver
contains
  subroutine relax(grid)
    real :: grid(1000)
    !$omp parallel do
    do i = 1, 1000
      grid(i) = sqrt(grid(i))
    end do
  end subroutine
end module

program main
  use solver
  real :: grid(1000) = 2
  call relax(grid)
end program
